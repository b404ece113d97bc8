// Tests each instruction through the PTX operation that it implements, with edge values and random ones.
//
//   operations ptx ARCH vector|uniform   prints a kernel for each operation that sm_ARCH has
//   operations run ARCH CUBIN            runs them, and compares each result with the host's
//
// Uniform kernels take their operands from constant memory, which leads ptxas to the uniform instructions.
#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <map>
#include <random>

#include "operation.h"

std::vector<Operation> operations;

namespace {

constexpr int case_count = 1024, operand_count = 3, block_size = 128;
const Operation* current;

struct Type {
    int bits, exponent_bits, fraction_bits, parts;
    bool is_float() const { return exponent_bits; }
    int part_bits() const { return bits / parts; }
};

const std::map<char, Type> types = {
    {'s', {16, 0, 0, 1}}, {'i', {32, 0, 0, 1}},  {'n', {32, 0, 0, 1}},  {'l', {64, 0, 0, 1}},
    {'h', {16, 5, 10, 1}}, {'H', {32, 5, 10, 2}}, {'b', {16, 8, 7, 1}},  {'B', {32, 8, 7, 2}},
    {'f', {32, 8, 23, 1}}, {'F', {64, 8, 23, 2}}, {'d', {64, 11, 52, 1}},
};

u64 low_bits(u64 value, int count) { return value << (64 - count) >> (64 - count); }

// Replaces each operation that has `mark` with one for each of `texts`.
void expand(std::string mark, std::vector<std::string> texts, void (*set)(Operation&, int, std::string)) {
    std::vector<Operation> expanded;
    for (const Operation& operation : operations) {
        size_t at = operation.ptx.find(mark);
        if (at == std::string::npos) {
            expanded.push_back(operation);
            continue;
        }
        for (size_t index = 0; index < texts.size(); ++index) {
            bool is_for_floats = mark == "{cmp}" && texts[index].size() > 2;
            if (is_for_floats && !types.at(operation.types[1]).is_float()) continue;
            expanded.push_back(operation);
            expanded.back().ptx.replace(at, mark.size(), texts[index]);
            set(expanded.back(), index, texts[index]);
        }
    }
    operations = expanded;
}

void expand_modifiers() {
    static const int modes[] = {FE_TONEAREST, FE_TOWARDZERO, FE_DOWNWARD, FE_UPWARD};
    auto set_rounding = [](Operation& operation, int index, std::string) { operation.rounding = modes[index]; };
    expand("{rnd}", {".rn", ".rz", ".rm", ".rp"}, set_rounding);
    expand("{rndi}", {".rni", ".rzi", ".rmi", ".rpi"}, set_rounding);
    expand("{ftz}", {"", ".ftz"}, [](Operation&, int, std::string) {});
    expand("{sat}", {"", ".sat"}, [](Operation& operation, int index, std::string) { operation.saturates = index; });
    expand("{cmp}", {"eq", "ne", "lt", "le", "gt", "ge", "equ", "neu", "ltu", "leu", "gtu", "geu", "num", "nan"},
           [](Operation& operation, int, std::string text) { operation.comparison = text; });
    for (Operation& operation : operations) operation.flushes = operation.ptx.find(".ftz") != std::string::npos;
}

void print_kernel(size_t number, const Operation& operation, bool is_uniform) {
    printf(".visible .entry operation%zu(.param .u64 inputs, .param .u64 outputs) {\n", number);
    puts(".reg .pred p, q; .reg .b16 x, y; .reg .b32 t, u, index, thread; .reg .b64 v, w, from, to;");
    puts("mov.u32 index, %ctaid.x; mov.u32 thread, %tid.x; ld.param.u64 to, [outputs];");
    if (is_uniform) puts("mov.u64 from, constants;");
    else printf("ld.param.u64 from, [inputs]; mad.lo.u32 index, index, %d, thread;\n", block_size);
    printf("mad.wide.u32 from, index, %d, from; mad.wide.u32 to, index, 8, to;\n", 8 * operand_count);
    for (size_t index = 1; index < operation.types.size(); ++index) {
        int bits = types.at(operation.types[index]).bits, name = 'a' + index - 1;
        printf(".reg .b%d %c; ld.%s.b%d %c, [from+%zu];\n", bits, name, is_uniform ? "const" : "global", bits, name, 8 * index - 8);
    }
    int bits = types.at(operation.types[0]).bits;
    printf(".reg .b%d d, zero;\n%s\n", bits, operation.ptx.c_str());
    // The only thread is thread 0. This keeps the operation itself away from the store, which needs a general register.
    if (is_uniform) printf("cvt.u%d.u32 zero, thread; xor.b%d d, d, zero;\n", bits, bits);
    printf("st.global.b%d [to], d; ret;\n}\n", bits);
}

std::vector<u64> edge_values(char letter) {
    Type type = types.at(letter);
    u64 sign = 1ull << (type.part_bits() - 1);
    if (letter == 'n') return {0, 1, 5, 8, 15, 16, 31, 32, 33, 63, 64, 65, 255, 256, 0xfffffffd, sign};
    if (!type.is_float())
        return {0, 1, 2, 127, 128, 255, 0x8000, 0xffff, 0x80000000, 0xffffffff, 1ull << 32, sign - 1, sign, sign + 1, ~1ull, ~0ull};
    u64 normal = 1ull << type.fraction_bits, infinity = sign - normal;
    std::vector<u64> edges = {0, 1, normal - 1, normal, infinity - 1, infinity, infinity | normal / 2};
    for (long double value : {0.5, 1.0, 1.5, 2.5, 0x1p31, 0x1p63}) edges.push_back(encode(value, type.exponent_bits, type.fraction_bits));
    for (u64 edge : std::vector(edges)) edges.push_back(edge | sign);
    return edges;
}

u64 random_value(char letter, std::mt19937_64& random) {
    Type type = types.at(letter);
    if (letter == 'n') return random() % 70;
    if (!type.is_float()) return s64(random()) >> random() % 64;
    // Numbers of like size and few digits meet in ties and cancel each other.
    long double near_one = s64(random()) >> random() % 62;
    int exponent;
    near_one = ldexpl(frexpl(near_one, &exponent), int(random() % 20) - 8);
    u64 quiet = 1ull << (type.fraction_bits - 1), bits = low_bits(random(), type.part_bits());
    if (std::isnan(decode(bits, type.exponent_bits, type.fraction_bits))) bits |= quiet;
    return random() % 3 ? encode(near_one, type.exponent_bits, type.fraction_bits) : bits;
}

// The first cases pair each two edge values. In the rest, each operand is an edge value or a random one.
void fill(u64* inputs, const std::string& letters) {
    std::mt19937_64 random(1);
    for (size_t operand = 0, stride = 1; operand < letters.size(); ++operand) {
        Type type = types.at(letters[operand]);
        std::vector<u64> edges = edge_values(letters[operand]);
        for (size_t index = 0; index < case_count; ++index) {
            u64 value = 0;
            for (int part = 0; part < type.parts; ++part) {
                bool is_paired = part == 0 && operand < 2 && index < edges.size() * (letters.size() > 1 ? edges.size() : 1);
                u64 bits = random() % 5 ? random_value(letters[operand], random) : edges[random() % edges.size()];
                if (is_paired) bits = edges[index / stride % edges.size()];
                value |= low_bits(bits, type.part_bits()) << part * type.part_bits();
            }
            inputs[index * operand_count + operand] = value;
        }
        stride *= edges.size();
    }
}

// In an operation on several formats, .ftz concerns only the floats.
long double flushed(long double value, Type type) {
    bool has_floats = current->types.find('f') != std::string::npos;
    bool applies = current->flushes && (!has_floats || type.fraction_bits == 23);
    return applies && fabsl(value) < ldexpl(1, 2 - (1 << (type.exponent_bits - 1))) ? copysignl(0, value) : value;
}

Value operand(u64 bits, Type type, int part) {
    Value value = low_bits(bits >> part * type.part_bits(), type.part_bits());
    value.s = s64(value.u << (64 - type.part_bits())) >> (64 - type.part_bits());
    if (type.is_float()) value.f = flushed(decode(value.u, type.exponent_bits, type.fraction_bits), type);
    return value;
}

bool is_right(const u64* inputs, u64 output, int part, u64& wanted_bits) {
    Value operands[operand_count];
    for (size_t index = 1; index < current->types.size(); ++index) {
        operands[index - 1] = operand(inputs[index - 1], types.at(current->types[index]), part);
        if (fabsl(operands[index - 1].f) > current->largest_input) return true;
    }
    Type type = types.at(current->types[0]);
    u64 found_bits = operand(output, type, part).u;
    fesetround(current->rounding);
    Value result = current->compute(operands[0], operands[1], operands[2]);
    long double wanted = type.is_float() ? flushed(round_to(result.f, type.exponent_bits, type.fraction_bits), type) : 0;
    fesetround(FE_TONEAREST);
    if (!type.is_float()) return (wanted_bits = low_bits(result.u, type.bits)) == found_bits;

    if (current->saturates) wanted = wanted > 0 ? fminl(wanted, 1) : 0;
    wanted_bits = encode(wanted, type.exponent_bits, type.fraction_bits);
    long double found = decode(found_bits, type.exponent_bits, type.fraction_bits);
    if (std::isnan(wanted)) return std::isnan(found);
    long double allowed = current->relative_error * fabsl(wanted) + current->absolute_error;
    return wanted_bits == found_bits || (allowed > 0 && std::isfinite(wanted) && fabsl(found - wanted) <= allowed);
}

// Prints the first wrong result, if there is one.
bool check(const u64* inputs, const u64* outputs) {
    for (int index = 0; index < case_count; ++index, inputs += operand_count) {
        for (int part = 0; part < types.at(current->types[0]).parts; ++part) {
            u64 wanted;
            if (is_right(inputs, outputs[index], part, wanted)) continue;
            printf("%s\n    a=%lx b=%lx c=%lx gives %lx, and part %d should be %lx\n", current->ptx.c_str(), inputs[0], inputs[1],
                   inputs[2], outputs[index], part, wanted);
            return false;
        }
    }
    return true;
}

void require(cudaError_t status) {
    if (status == cudaSuccess) return;
    puts(cudaGetErrorString(status));
    exit(1);
}

int run(int arch, const char* cubin) {
    cudaLibrary_t library;
    require(cudaLibraryLoadFromFile(&library, cubin, nullptr, nullptr, 0, nullptr, nullptr, 0));
    void* constants;
    size_t size = case_count * operand_count * sizeof(u64);
    bool is_uniform = cudaLibraryGetGlobal(&constants, nullptr, library, "constants") == cudaSuccess;
    u64 *inputs, *outputs;
    require(cudaMallocManaged((void**)&inputs, size));
    require(cudaMallocManaged((void**)&outputs, case_count * sizeof(u64)));
    int tried = 0, wrong = 0;
    std::string filled;
    for (size_t number = 0; number < operations.size(); ++number) {
        current = &operations[number];
        if (current->since > arch) continue;
        if (filled != current->types.substr(1)) fill(inputs, filled = current->types.substr(1));
        if (is_uniform) require(cudaMemcpy(constants, inputs, size, cudaMemcpyDefault));
        cudaKernel_t kernel;
        require(cudaLibraryGetKernel(&kernel, library, ("operation" + std::to_string(number)).c_str()));
        void* arguments[] = {&inputs, &outputs};
        unsigned threads = is_uniform ? 1 : block_size;
        require(cudaLaunchKernel(kernel, dim3(case_count / threads), dim3(threads), arguments, 0, nullptr));
        require(cudaDeviceSynchronize());
        tried += 1;
        wrong += !check(inputs, outputs);
    }
    printf("%d operations, %d wrong\n", tried, wrong);
    return wrong != 0;
}

}  // namespace

bool compare(long double a, long double b) {
    const std::string& name = current->comparison;
    bool is_unordered = std::isnan(a) || std::isnan(b);
    if (name == "num" || name == "nan") return is_unordered == (name == "nan");
    if (is_unordered) return name.size() == 3;
    std::string order = name.substr(0, 2);
    if (a == b) return order == "eq" || order == "le" || order == "ge";
    return order == "ne" || order[0] == (a < b ? 'l' : 'g');
}

long double round_to(long double value, int exponent_bits, int fraction_bits) {
    if (!std::isfinite(value) || value == 0) return value;
    int bias = (1 << (exponent_bits - 1)) - 1, last_digit = std::max(ilogbl(value), 1 - bias) - fraction_bits;
    long double rounded = ldexpl(nearbyintl(ldexpl(value, -last_digit)), last_digit);
    long double largest = ldexpl(2 - ldexpl(1, -fraction_bits), bias);
    if (fabsl(rounded) <= largest) return rounded;
    bool stops = fegetround() == FE_TOWARDZERO || fegetround() == (value < 0 ? FE_UPWARD : FE_DOWNWARD);
    return copysignl(stops ? largest : INFINITY, value);
}

u64 encode(long double value, int exponent_bits, int fraction_bits) {
    value = round_to(value, exponent_bits, fraction_bits);
    u64 sign = u64(std::signbit(value)) << (exponent_bits + fraction_bits), infinity = ((1ull << exponent_bits) - 1) << fraction_bits;
    if (std::isnan(value)) return infinity | 1ull << (fraction_bits - 1);
    if (std::isinf(value) || value == 0) return sign | (value == 0 ? 0 : infinity);
    int least = 2 - (1 << (exponent_bits - 1)), exponent = std::max(ilogbl(value), least);
    return sign | ((u64(exponent - least) << fraction_bits) + u64(ldexpl(fabsl(value), fraction_bits - exponent)));
}

long double decode(u64 bits, int exponent_bits, int fraction_bits) {
    int exponent = low_bits(bits >> fraction_bits, exponent_bits), bias = (1 << (exponent_bits - 1)) - 1;
    u64 fraction = low_bits(bits, fraction_bits);
    long double magnitude = ldexpl(fraction + (u64(exponent != 0) << fraction_bits), std::max(exponent, 1) - bias - fraction_bits);
    if (exponent == 2 * bias + 1) magnitude = fraction ? NAN : INFINITY;
    return bits >> (exponent_bits + fraction_bits) & 1 ? -magnitude : magnitude;
}

int main(int count, char** arguments) {
    if (count != 4) return puts("usage: operations ptx ARCH vector|uniform, or operations run ARCH CUBIN"), 2;
    add_integer_operations();
    add_float_operations();
    expand_modifiers();
    int arch = atoi(arguments[2]);
    if (!strcmp(arguments[1], "run")) return run(arch, arguments[3]);

    bool is_uniform = !strcmp(arguments[3], "uniform");
    printf(".version 8.8\n.target sm_%d\n.address_size 64\n", arch);
    if (is_uniform) printf(".visible .const .align 8 .b64 constants[%d];\n", case_count * operand_count);
    for (size_t number = 0; number < operations.size(); ++number)
        if (operations[number].since <= arch) print_kernel(number, operations[number], is_uniform);
}
