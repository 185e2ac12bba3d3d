from ttsbook.cli import main

raise SystemExit(main())
