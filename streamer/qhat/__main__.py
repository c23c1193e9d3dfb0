import sys

from qhat.cli import main

sys.exit(main())
