from xbackend.cli import main

main()
