# SPDX-License-Identifier: GPL-2.0
# kselftest's targets, without its lib.mk, which no headers package has.
# The tests run from one flat folder, which "install" makes.

OUTPUT ?= .
INSTALL_PATH ?= kselftest_install
CFLAGS ?= -O2 -Wall

TEST_PROGS := $(shell awk '/^[^\043]/ && !seen[$$2]++ { print $$2 }' suites) leaks.sh
TEST_FILES := ktap.sh lib.sh table.sh run_kselftest.sh suites config settings \
	$(wildcard programs/*.sh 9p/*.sh)
TEST_GEN_FILES := $(patsubst programs/%.c,$(OUTPUT)/%,$(wildcard programs/*.c))

# Without librdmacm there is no relay, and 9p.sh skips.
ifeq ($(shell $(CC) $(CFLAGS) -include rdma/rdma_cma.h -E -x c /dev/null >/dev/null 2>&1 && echo y),y)
TEST_GEN_FILES += $(OUTPUT)/9p-relay
endif

all: $(TEST_GEN_FILES)

$(OUTPUT)/%: programs/%.c
	$(LINK.c) -o $@ $<

$(OUTPUT)/9p-relay: 9p/relay.c
	$(LINK.c) -o $@ $< -lrdmacm -libverbs -lpthread

# make would turn a skip into a failure.
run_tests: install
	@$(INSTALL_PATH)/run_kselftest.sh || [ $$? = 4 ]

emit_tests:
	@printf 'fragbuf:%s\n' $(TEST_PROGS)

install: all
	mkdir -p $(INSTALL_PATH)
	cp $(TEST_FILES) $(TEST_GEN_FILES) $(INSTALL_PATH)
	printf 'fragbuf:%s\n' $(TEST_PROGS) >$(INSTALL_PATH)/kselftest-list.txt

clean:
	rm -rf $(TEST_GEN_FILES) kselftest_install

.PHONY: all run_tests emit_tests install clean
