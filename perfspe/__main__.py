from perfspe.cli import main

main()
