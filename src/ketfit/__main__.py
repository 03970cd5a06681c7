from ketfit.cli import main

main()
