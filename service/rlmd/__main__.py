from rlmd.cli.main import main

main()
