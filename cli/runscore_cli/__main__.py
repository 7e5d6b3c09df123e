from runscore_cli.main import main

main()
