from reactiform.cli import main

main()
