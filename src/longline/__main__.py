from longline.cli.main import main

main()
