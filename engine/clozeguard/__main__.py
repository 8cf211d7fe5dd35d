from clozeguard.cli.main import main

main()
