"""English function words, which no attack changes."""

_WORDS = """
a an the this that these those each every some any both few all such other own same no
i me my myself we us our ours ourselves you your yours yourself yourselves he him his himself
she her hers herself it its itself they them their theirs themselves who whom whose which what
am is are was were be been being have has had having do does did doing can will should
about above after against at before below between by down during for from in into of off on out
over through to under until up with and but or nor so as if because than while
when where why how here there then now once again further not only just too very more most
s t d m ll re ve n't it's don't isn't doesn't didn't wasn't aren't won't can't
"""

STOP_WORDS = frozenset(_WORDS.split())
