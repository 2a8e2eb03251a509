from earmark.workbook.cli import main

raise SystemExit(main())
