// One PTX operation, and what the PTX manual says that it computes.
#pragma once
#include <cfenv>
#include <cmath>
#include <cstdint>
#include <string>
#include <vector>

using u8 = uint8_t;
using u16 = uint16_t;
using u32 = uint32_t;
using u64 = uint64_t;
using u128 = unsigned __int128;
using s8 = int8_t;
using s16 = int16_t;
using s32 = int32_t;
using s64 = int64_t;
using s128 = __int128;

// An operand or a result. `u` and `s` are its bits, extended, and `f` is its value if it is a floating-point number.
struct Value {
    u64 u = 0;
    s64 s = 0;
    long double f = 0;

    Value() = default;
    template <class T> Value(T value) {
        if constexpr (std::is_floating_point_v<T>) f = value;
        else u = s = value;
    }
};

struct Operation {
    // The first architecture that has it.
    int since;
    // A letter for the result `d`, and one for each of the operands `a`, `b` and `c`:
    //   s i l   integers of 16, 32 and 64 bits       n   a 32-bit integer that is mostly small
    //   h b     half and bfloat16                    H B the same in pairs, on which `compute` works one by one
    //   f d     float and double                     F   a pair of floats
    std::string types;
    // It may use the predicates p and q, and the registers x and y (16 bits), t and u (32) and v and w (64).
    // {rnd}, {rndi}, {ftz}, {sat} and {cmp} stand for each value of that modifier in turn.
    std::string ptx;
    Value (*compute)(Value a, Value b, Value c);
    // For an approximation: the error that is allowed, relative to the result, and absolute.
    double relative_error = 0, absolute_error = 0;
    // Inputs beyond this magnitude are not tried.
    double largest_input = INFINITY;

    int rounding = FE_TONEAREST;
    bool flushes = false, saturates = false;
    std::string comparison;
};

extern std::vector<Operation> operations;

#define OP(since, types, ptx, expression, ...) \
    operations.push_back({since, types, ptx, [](Value a, Value b, Value c) -> Value { return expression; }, __VA_ARGS__})

// The outcome of the comparison that {cmp} stands for.
bool compare(long double a, long double b);
// `value`, rounded in the current mode to a format with so many bits of exponent and of fraction.
long double round_to(long double value, int exponent_bits, int fraction_bits);
u64 encode(long double value, int exponent_bits, int fraction_bits);
long double decode(u64 bits, int exponent_bits, int fraction_bits);

void add_integer_operations();
void add_float_operations();
