# Stands in for the kernel's top Makefile: one object for each .c file, built under O.
objects := $(patsubst %.c,$(O)/%.o,$(wildcard *.c drivers/*/*.c))

all: $(objects)
	@test ! -e .config -a ! -e include/config -a ! -e generated.h || { echo '*** not clean'; exit 1; }
	@mkdir -p $(O)/arch/x86/boot
	@cat drivers/Makefile $^ >$(O)/arch/x86/boot/bzImage

$(O)/%.o: %.c
	@echo '  CC      $*.o'
	@! grep -q '^broken' $< || { printf '$<:1: error: \033[31mbroken\n'; exit 1; }
	@mkdir -p $(@D)
	@cp $< $@
	@echo '$(CC)' >$(O)/compiler

tinyconfig:
	@echo CONFIG_TINY=y >$(O)/.config

defconfig:
	@echo CONFIG_USUAL=y >$(O)/.config

olddefconfig:
	@mkdir -p $(O)/include/config
	@printf 'deps_config := \\\n\tKconfig \\\n' >$(O)/include/config/auto.conf.cmd
	@sed -i '/CONFIG_UNKNOWN/d; /CONFIG_FAILSLAB/d' $(O)/.config

mrproper:
	@rm -rf .config include/config generated.h
