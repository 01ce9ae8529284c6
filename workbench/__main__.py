from workbench.present.commands.app import main

main()
