INCLUDE ?= ../../../plugin-api/include
CFLAGS ?= -O2 -Wall -Wextra

libcall_graph.so: call_graph.c $(INCLUDE)/warpld.h
	$(CC) $(CFLAGS) -shared -fPIC -I$(INCLUDE) $< -o $@
