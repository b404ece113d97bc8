INCLUDE ?= ../../../plugin-api/include
CFLAGS ?= -O2 -Wall -Wextra

liblast_wins.so: last_wins.c $(INCLUDE)/warpld.h
	$(CC) $(CFLAGS) -shared -fPIC -I$(INCLUDE) $< -o $@
