from hostplane.cli import main

main()
