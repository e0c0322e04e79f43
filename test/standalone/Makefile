# Builds the programs of this directory under the sanitizers: make -C test/standalone OUT=directory

PG_CONFIG ?= pg_config
SRC = ../../src
LIBRARIES = libdeflate libzstd liblz4 libbrotlienc libbrotlidec libxxhash jansson

CPPFLAGS := -D_GNU_SOURCE -I$(SRC) -isystem $(shell $(PG_CONFIG) --includedir-server) -MMD \
	$(shell pkg-config --cflags $(LIBRARIES))
CFLAGS = -std=gnu11 -Og -g1 -Wall -Werror -fno-strict-aliasing -ffunction-sections \
	-fsanitize=address,undefined -fno-sanitize-recover=all
LDLIBS := -L$(shell $(PG_CONFIG) --pkglibdir) -L$(shell $(PG_CONFIG) --libdir) -lpgcommon -lpgport \
	$(shell pkg-config --libs $(LIBRARIES)) -lsnappy -lm \
	-Wl,--gc-sections -Wl,--wrap=enlargeStringInfo

vpath %.c $(SRC)/base $(SRC)/format $(SRC)/format/parquet
FORMATS = formats.c shim.c text.c codec.c thrift.c puffin.c \
	$(notdir $(wildcard $(SRC)/format/parquet/*.c))

$(OUT)/formats: $(FORMATS:%.c=$(OUT)/%.o)
	$(CC) $(CFLAGS) $^ $(LDLIBS) -o $@

$(OUT)/%.o: %.c
	$(CC) $(CPPFLAGS) $(CFLAGS) -c $< -o $@

-include $(wildcard $(OUT)/*.d)
