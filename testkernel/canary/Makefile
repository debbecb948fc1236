# SPDX-License-Identifier: GPL-2.0-only
obj-y += canary.o

# The canary is traced even where the rest of the kernel is not.
KCOV_INSTRUMENT := y
