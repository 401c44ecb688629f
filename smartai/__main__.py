from smartai.cli import main

main()
