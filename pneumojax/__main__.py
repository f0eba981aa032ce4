from pneumojax.cli import main

main()
