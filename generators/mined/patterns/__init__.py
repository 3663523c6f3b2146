"""Programs that fire the compiler's own patterns and rewrite rules, and programs that nearly do."""

from torchtrip.generators.mined.patterns.cases import PATTERNS
from torchtrip.generators.mined.register import register

register(PATTERNS)
