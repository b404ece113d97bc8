# Builds what a vendor ships, in the folder $(OUT): the plugin, its pipeline file and the device runtime.
OUT ?= dist
NVCC ?= nvcc
ARCHS ?= 75 80 90 100 120
TARGET ?= $(abspath target)
PLUGIN ?= $(TARGET)/release/libacme.so

all: $(OUT)/libacme.so $(OUT)/acme.toml $(OUT)/acme_runtime.o

$(TARGET)/release/libacme.so: $(wildcard src/*.rs)
	cargo build --release --target-dir $(TARGET)

$(OUT)/libacme.so: $(PLUGIN)
	install -D $< $@

$(OUT)/acme.toml: acme.toml
	install -D -m 644 $< $@

# The runtime itself must not be instrumented.
$(OUT)/acme_runtime.o: runtime/runtime.cu runtime/checks.h
	mkdir -p $(OUT)
	$(NVCC) -std=c++17 -dc $(foreach arch,$(ARCHS),-gencode arch=compute_$(arch),code=sm_$(arch)) $< -o $@
