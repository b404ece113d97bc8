# `make` builds what a vendor ships, in the folder $(OUT). `make test` tries that on the CPU.
OUT ?= dist
WARPLD ?= warpld
# On a machine with a GPU, set this to nothing.
RUN ?= $(WARPLD) run
ARCH ?= sm_90
INCLUDE ?= ../../../plugin-api/include
NVCC = $(OUT).toolkit/bin/nvcc

all: $(OUT)/acme.ptx $(OUT)/acme.cu $(OUT)/acme.toml

$(NVCC):
	$(WARPLD) overlay $(OUT).toolkit

# PTX for the oldest architecture serves all later ones too.
$(OUT)/acme.ptx: acme.cu | $(NVCC)
	mkdir -p $(OUT)
	$(NVCC) -arch=compute_75 -rdc=true -ptx -I $(INCLUDE) $< -o $@

$(OUT)/%: %
	install -D -m 644 $< $@

test: all
	WARPLD_PIPELINE=$(abspath $(OUT))/acme.toml $(NVCC) -arch=$(ARCH) -rdc=true -lineinfo -cudart=shared test.cu -o $(OUT).test
	$(RUN) $(abspath $(OUT)).test 32
	$(RUN) $(abspath $(OUT)).test 31 2>&1 | grep 'acme: uninitialised read at byte 124 of 128, at .*test.cu:4 .*thread 31'

.PHONY: all test
