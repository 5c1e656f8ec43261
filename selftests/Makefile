# SPDX-License-Identifier: GPL-2.0
# kselftest's targets, without its lib.mk, which no headers package has.

TEST_PROGS := cases.sh model.sh hooks.sh debugfs.sh samples.sh faults.sh stress.sh \
	log.sh memory.sh starved.sh 9p.sh 9p-dma.sh lifecycle.sh leaks.sh
TEST_FILES := ktap.sh lib.sh 9p-lib.sh 9p-dotu.sh run_kselftest.sh config settings
TEST_GEN_FILES := user_io

CFLAGS ?= -O2 -Wall
INSTALL_PATH ?= kselftest_install

# Without librdmacm there is no relay, and 9p.sh skips.
ifeq ($(shell $(CC) $(CFLAGS) -include rdma/rdma_cma.h -E -x c /dev/null >/dev/null 2>&1 && echo y),y)
TEST_GEN_FILES += 9p-relay
endif

all: $(TEST_GEN_FILES)

9p-relay: LDLIBS += -lrdmacm -libverbs -lpthread

# make would turn a skip into a failure.
run_tests: all
	@./run_kselftest.sh $(TEST_PROGS) || [ $$? = 4 ]

emit_tests:
	@printf 'fragbuf:%s\n' $(TEST_PROGS)

install: all
	mkdir -p $(INSTALL_PATH)
	cp $(TEST_PROGS) $(TEST_FILES) $(TEST_GEN_FILES) $(INSTALL_PATH)
	printf 'fragbuf:%s\n' $(TEST_PROGS) >$(INSTALL_PATH)/kselftest-list.txt

clean:
	rm -rf user_io 9p-relay kselftest_install

.PHONY: all run_tests emit_tests install clean
