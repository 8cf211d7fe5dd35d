"""Sentences written for this project, so that export needs no data set."""

# Their activations set the int8 rescaling.
RESCALING_TEXTS = """\
the plot wanders for an hour , then finds its feet in a lovely final act .
a dull , noisy sequel that nobody asked for .
it 's hard to dislike a picture this generous , even when the jokes fall flat .
the lead actress is wonderful , but the script gives her almost nothing to do .
neither funny nor frightening , and far too long .
one of the year 's warmest and most surprising documentaries .
i did n't believe a word of it , yet i could not look away .
a clumsy thriler with a ridiculuos ending
Absolutely loved it! The staff were friendly and the room was spotless.
Terrible service. We waited 45 minutes, and the soup arrived cold.
The battery lasts two days, although the screen scratches far too easily.
Would I buy it again? Probably not at this price.
Five stars - exactly as described, and it shipped quickly.
I wanted to like this book, but the characters never came to life.<br /><br />Skip it.
Shares in the carmaker fell 4.2 percent on Tuesday after it cut its profit forecast.
The council approved a new bridge over the river, despite protests from residents.
LONDON - Ministers will meet next week to discuss rising energy prices.
The visitors scored twice in the last ten minutes to win 3-2 and reach the final.
Researchers say the telescope has found water vapour around a distant planet.
The company released a security update for its web browser on Friday.
Heavy rain is expected across the north, with winds of up to 60 mph.
The village lies 12 km south of the capital and had 840 inhabitants in 2010.
It is a species of moth that is found in Peru, Bolivia and western Brazil.
CONGRATULATIONS!!! You have won a $500 voucher. Reply YES to claim now
URGENT: your account has been locked, verify your password within 24 hrs
Cheap watches, free delivery, limited offer, click the link below
hey r u coming 2nite? we're leaving at 8 lol
Sorry, I'm stuck in a meeting. I'll call you back later :)
ok see you there
Can you pick up some milk and bread on the way home?
You are a complete idiot and nobody here wants your opinion.
Thanks for fixing the article; your sources were really helpful.
Stop deleting my comments or I will report you!
Please find attached the minutes (draft 3) of yesterday's budget review.
The installer crashes with "error 17" whenever I select a network drive.
My order still hasn't arrived, and I would like a full refund.
Preheat the oven, whisk the eggs with the sugar, and fold in the flour.
She opened the door slowly, unsure of what she would find on the other side.
Le café était fermé, so we walked back to the hotel 😀
Great.
""".splitlines()

# Parity and int8's error are measured on these, which set no weight.
PARITY_TEXTS = """\
a tender , funny film about growing old in a town that has stopped noticing .
the director mistakes volume for excitement , and the cast looks embarrassed .
it is not a masterpiece , but it is rarely boring .
a charmnig little comedy with a superb soundtrack
The headphones broke after a week and support never answered my emails.
Lovely beach, decent food, and a pool that the children refused to leave.
Oil prices rose for a third day as traders weighed the risk of a strike.
The champion withdrew from Sunday's race with an injured knee.
Claim your FREE ringtone today! Text WIN to enter our weekly draw
running late, can we make it half past six instead?
Why would anyone write something so stupid on a public page?
The museum, which opened in 1962, holds more than 9,000 maps and prints.
Nothing special.
Although the first chapters are slow and the narrator is hard to like, the novel gathers \
force as the family's secrets come out, and its last pages are as moving as anything that \
I have read this year, so I have already lent my copy to a friend.
The update made the app faster, yet it removed the one feature that I used every day.
We apologise for the delay; your replacement card should arrive by Monday.
""".splitlines()
