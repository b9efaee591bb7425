import sys

from manycast.cli import main

sys.exit(main())
