from profine_ls.lsp.main import main

main()
