import sys

from hostplane.cloud.main import main

sys.exit(main(sys.argv[1:]))
