from orbitwise._cli import main

main()
