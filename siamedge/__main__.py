from siamedge.cli import main

raise SystemExit(main())
