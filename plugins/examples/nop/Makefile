INCLUDE ?= ../../../plugin-api/include
CFLAGS ?= -O2 -Wall -Wextra

libnop.so: nop.c $(INCLUDE)/warpld.h
	$(CC) $(CFLAGS) -shared -fPIC -I$(INCLUDE) $< -o $@
