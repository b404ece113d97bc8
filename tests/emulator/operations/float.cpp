// Floating-point operations. The host's own arithmetic, in the same rounding mode, gives the right results.
#include <algorithm>

#include "operation.h"

namespace {

using real = long double;

// a * b + c, rounded to odd, so that rounding it again to a narrower format is as good as rounding once.
real fused(real a, real b, real c) {
    int mode = fegetround();
    fesetround(FE_TOWARDZERO);
    feclearexcept(FE_INEXACT);
    volatile real sum = fmal(a, b, c);
    bool is_exact = !fetestexcept(FE_INEXACT);
    fesetround(mode);
    // The sign of an exact zero depends on the mode.
    if (is_exact) return fmal(a, b, c);
    int exponent;
    bool is_odd = u64(ldexpl(frexpl(fabsl(sum), &exponent), 64)) & 1;
    return is_odd ? sum : nextafterl(sum, copysignl(INFINITY, sum));
}

real least(real a, real b) { return a == b ? (std::signbit(a) ? a : b) : fminl(a, b); }
real greatest(real a, real b) { return a == b ? (std::signbit(a) ? b : a) : fmaxl(a, b); }
real unless_nan(Value a, Value b, real result) { return std::isnan(a.f) || std::isnan(b.f) ? NAN : result; }
real relu(real value) { return value <= 0 ? 0 : value; }
real finite(real value, real limit) { return std::isnan(value) ? value : std::clamp(value, -limit, limit); }

real with_both_signs(Value a, Value b, real magnitude) {
    return copysignl(magnitude, std::signbit(a.f) != std::signbit(b.f) ? -1 : 1);
}

// NaN gives zero, but only the highest bit if the operand or the result has 64 bits.
u64 to_integer(real value, int width, bool is_signed, bool is_from_double = false) {
    if (std::isnan(value)) return is_from_double || width == 64 ? 1ull << (width - 1) : 0;
    real span = ldexpl(1, width - is_signed), whole = std::clamp(nearbyintl(value), is_signed ? -span : 0, span - 1);
    return whole < 0 ? u64(s64(whole)) : u64(whole);
}

u64 half(real value) { return std::isnan(value) ? 0x7fff : encode(value, 5, 10); }
u64 brain(real value) { return std::isnan(value) ? 0x7fff : encode(value, 8, 7); }
u64 e5m2(real value) { return std::isnan(value) ? 0x7f : encode(finite(value, 57344), 5, 2); }

// E4M3 has no infinity: its last exponent holds numbers, and one NaN.
u64 e4m3(real value) {
    if (std::isnan(value)) return 0x7f;
    value = finite(value, 448);
    return fabsl(value) < 128 ? encode(value, 4, 3) : encode(value / 4, 4, 3) + (2 << 3);
}

real from_e4m3(u8 bits) {
    if ((bits & 0x7f) == 0x7f) return NAN;
    return (bits & 0x78) == 0x78 ? 2 * decode(bits - 8, 4, 3) : decode(bits, 4, 3);
}

void add_single_and_double() {
    OP(75, "fff", "add{rnd}{ftz}{sat}.f32 d, a, b;", float(a.f) + float(b.f));
    OP(75, "fff", "sub{rnd}.f32 d, a, b;", float(a.f) - float(b.f));
    OP(75, "fff", "mul{rnd}{ftz}{sat}.f32 d, a, b;", float(a.f) * float(b.f));
    OP(75, "ffff", "fma{rnd}{ftz}{sat}.f32 d, a, b, c;", fmaf(a.f, b.f, c.f));
    OP(75, "ffff", "abs.f32 t, a; neg.f32 u, c; fma.rn.f32 d, t, b, u;", fmaf(fabsl(a.f), b.f, -c.f));
    OP(75, "ff", "fma.rn.f32 d, a, 0f40490fdb, 0fbf000000;", fmaf(a.f, 3.14159274f, -0.5f));
    OP(75, "fff", "div{rnd}{ftz}.f32 d, a, b;", float(a.f) / float(b.f));
    OP(75, "ff", "rcp{rnd}{ftz}.f32 d, a;", 1 / float(a.f));
    OP(75, "ff", "sqrt{rnd}{ftz}.f32 d, a;", sqrtf(a.f));
    OP(75, "ff", "abs{ftz}.f32 d, a;", fabsl(a.f));
    OP(75, "ff", "neg{ftz}.f32 d, a;", -a.f);
    OP(75, "iii", "copysign.f32 d, a, b;", (a.u & 0x80000000) | (b.u & 0x7fffffff));
    OP(75, "fff", "min{ftz}.f32 d, a, b;", least(a.f, b.f));
    OP(75, "fff", "max{ftz}.f32 d, a, b;", greatest(a.f, b.f));
    OP(75, "ffff", "max.f32 t, a, b; max.f32 d, t, c;", greatest(greatest(a.f, b.f), c.f));
    OP(80, "fff", "min.NaN.f32 d, a, b;", unless_nan(a, b, least(a.f, b.f)));
    OP(86, "fff", "max.xorsign.abs.f32 d, a, b;", with_both_signs(a, b, greatest(fabsl(a.f), fabsl(b.f))));
    OP(100, "ffff", "min.f32 d, a, b, c;", least(least(a.f, b.f), c.f));
    OP(100, "FFF", "add{rnd}.f32x2 d, a, b;", float(a.f) + float(b.f));
    OP(100, "FFF", "sub.f32x2 d, a, b;", float(a.f) - float(b.f));
    OP(100, "FFF", "mul{ftz}.f32x2 d, a, b;", float(a.f) * float(b.f));
    OP(100, "FFFF", "fma{rnd}.f32x2 d, a, b, c;", fmaf(a.f, b.f, c.f));
    OP(75, "iff", "setp.{cmp}{ftz}.f32 p, a, b; selp.b32 d, 3, 8, p;", compare(a.f, b.f) ? 3 : 8);
    OP(75, "fff", "set.{cmp}.f32.f32 d, a, b;", float(compare(a.f, b.f)));
    OP(75, "ffff", "slct.f32.f32 d, a, b, c;", c.f >= 0 ? a.f : b.f);
    OP(75, "if", "testp.subnormal.f32 p, a; selp.b32 d, 1, 0, p;", std::fpclassify(float(a.f)) == FP_SUBNORMAL);

    OP(75, "ddd", "add{rnd}.f64 d, a, b;", double(a.f) + double(b.f));
    OP(75, "ddd", "sub.f64 d, a, b;", double(a.f) - double(b.f));
    OP(75, "ddd", "mul{rnd}.f64 d, a, b;", double(a.f) * double(b.f));
    OP(75, "dddd", "fma{rnd}.f64 d, a, b, c;", fma(double(a.f), double(b.f), double(c.f)));
    OP(75, "dd", "fma.rn.f64 d, a, 0d4008000000000000, 0d3fb999999999999a;", fma(double(a.f), 3.0, 0.1));
    OP(75, "ddd", "div{rnd}.f64 d, a, b;", double(a.f) / double(b.f));
    OP(75, "dd", "rcp{rnd}.f64 d, a;", 1 / double(a.f));
    OP(75, "dd", "sqrt{rnd}.f64 d, a;", sqrt(double(a.f)));
    OP(75, "dd", "abs.f64 d, a;", fabsl(a.f));
    OP(75, "dd", "neg.f64 d, a;", -a.f);
    OP(75, "ddd", "min.f64 d, a, b;", least(a.f, b.f));
    OP(75, "ddd", "max.f64 d, a, b;", greatest(a.f, b.f));
    OP(75, "idd", "setp.{cmp}.f64 p, a, b; selp.b32 d, 3, 8, p;", compare(a.f, b.f) ? 3 : 8);
    OP(75, "id", "testp.finite.f64 p, a; selp.b32 d, 1, 0, p;", std::isfinite(a.f));
}

void add_approximations() {
    OP(75, "ff", "rcp.approx{ftz}.f32 d, a;", 1 / a.f, 3e-7, 2e-45);
    OP(75, "ff", "sqrt.approx{ftz}.f32 d, a;", sqrtl(a.f), 3e-7);
    OP(75, "ff", "rsqrt.approx{ftz}.f32 d, a;", 1 / sqrtl(a.f), 3e-7);
    OP(75, "ff", "ex2.approx{ftz}.f32 d, a;", exp2l(a.f), 5e-7, 2e-45);
    OP(75, "ff", "lg2.approx{ftz}.f32 d, a;", log2l(a.f), 3e-7, 3e-7);
    OP(75, "ff", "sin.approx.f32 d, a;", sinl(a.f), 0, 2e-6, 4);
    OP(75, "ff", "cos.approx.f32 d, a;", cosl(a.f), 0, 2e-6, 4);
    OP(75, "ff", "tanh.approx.f32 d, a;", tanhl(a.f), 5e-4);
    OP(75, "fff", "div.full.f32 d, a, b;", a.f / b.f, 3e-7, 2e-45, 1e30);
    OP(75, "dd", "rsqrt.approx.f64 d, a;", 1 / sqrtl(a.f), 1e-15);
    OP(75, "dd", "rcp.approx.ftz.f64 d, a;", 1 / a.f, 2e-6, 0, 1e300);
    OP(75, "hh", "ex2.approx.f16 d, a;", exp2l(a.f), 2e-3, 1e-7);
    OP(75, "HH", "tanh.approx.f16x2 d, a;", tanhl(a.f), 2e-3);
    OP(90, "BB", "ex2.approx.ftz.bf16x2 d, a;", exp2l(a.f), 1e-2);
    OP(90, "bb", "tanh.approx.bf16 d, a;", tanhl(a.f), 1e-2);
}

void add_halves() {
    for (std::string type : {".f16", ".f16x2", ".bf16", ".bf16x2"}) {
        bool is_brain = type[1] == 'b', is_pair = type.back() == '2';
        char letter = is_brain ? (is_pair ? 'B' : 'b') : (is_pair ? 'H' : 'h');
        std::string one(2, letter), two(3, letter), three(4, letter), options = is_brain ? "" : "{ftz}{sat}";
        OP(is_brain ? 90 : 75, two, "add" + options + type + " d, a, b;", fused(a.f, 1, b.f));
        OP(is_brain ? 90 : 75, two, "sub" + type + " d, a, b;", fused(a.f, 1, -b.f));
        OP(is_brain ? 90 : 75, two, "mul" + options + type + " d, a, b;", a.f * b.f);
        OP(is_brain ? 80 : 75, three, "fma.rn" + options + type + " d, a, b, c;", fused(a.f, b.f, c.f));
        OP(is_brain ? 80 : 75, one, "neg" + type + " d, a;", -a.f);
        OP(is_brain ? 80 : 75, one, "abs" + type + " d, a;", fabsl(a.f));
        OP(80, three, "fma.rn.relu" + type + " d, a, b, c;", relu(fused(a.f, b.f, c.f)));
        OP(80, two, "min" + type + " d, a, b;", least(a.f, b.f));
        OP(80, two, "max.NaN" + type + " d, a, b;", unless_nan(a, b, greatest(a.f, b.f)));
        OP(80, three, "max" + type + " d, a, b; max" + type + " d, d, c;", greatest(greatest(a.f, b.f), c.f));
        OP(86, two, "min.xorsign.abs" + type + " d, a, b;", with_both_signs(a, b, least(fabsl(a.f), fabsl(b.f))));
        if (is_pair) OP(is_brain ? 90 : 75, two, "set.lt" + type + type + " d, a, b;", float(a.f < b.f));
    }
    OP(75, "HH", "mov.b32 t, 0xc1003c00; mov.b32 {x, y}, t; mov.b32 t, {y, y}; mul.f16x2 d, a, t;", a.f * -2.5);
    OP(80, "BBB", "mov.b32 t, 0xc020c020; fma.rn.bf16x2 d, a, t, b;", fused(a.f, -2.5, b.f));
    OP(90, "BB", "mov.b32 t, 0xc020c020; add.bf16x2 d, a, t;", fused(a.f, 1, -2.5));
    OP(75, "ihh", "setp.{cmp}.f16 p, a, b; selp.b32 d, 3, 8, p;", compare(a.f, b.f) ? 3 : 8);
    OP(90, "ibb", "setp.geu.bf16 p, a, b; selp.b32 d, 3, 8, p;", !(a.f < b.f) ? 3 : 8);
    OP(75, "ihhh", "mov.b32 t, {a, b}; mov.b32 u, {c, c}; setp.lt.f16x2 p|q, t, u; selp.b32 t, 1, 0, p; selp.b32 u, 2, 0, q; add.s32 d, t, u;",
       (a.f < c.f) + 2 * (b.f < c.f));
    OP(75, "ihhh", "mov.b32 t, {a, b}; mov.b32 u, {c, c}; setp.lt.f16x2 p|q, t, u; and.pred p, p, q; selp.b32 d, 1, 0, p;",
       a.f < c.f && b.f < c.f);
    OP(75, "ihhh", "mov.b32 t, {a, b}; mov.b32 u, {c, c}; set.gt.u32.f16x2 d, t, u;", (a.f > c.f) * 0xffffu + (b.f > c.f) * 0xffff0000u);
    OP(100, "fhf", "add{rnd}.f32.f16 d, a, b;", float(a.f) + float(b.f));
    OP(100, "fbbf", "fma.rn{sat}.f32.bf16 d, a, b, c;", fmaf(a.f, b.f, c.f));
}

void add_conversions() {
    OP(75, "df", "cvt{ftz}.f64.f32 d, a;", a.f);
    OP(75, "fd", "cvt{rnd}{ftz}.f32.f64 d, a;", a.f);
    OP(75, "fh", "cvt{sat}.f32.f16 d, a;", a.f);
    OP(75, "dh", "cvt.f64.f16 d, a;", a.f);
    OP(75, "hf", "cvt{rnd}.f16.f32 d, a;", a.f);
    OP(75, "hd", "cvt{rnd}.f16.f64 d, a;", a.f);
    OP(75, "ff", "cvt.sat.f32.f32 d, a;", a.f > 0 ? fminl(a.f, 1) : 0);
    OP(80, "bf", "cvt.rn.bf16.f32 d, a;", a.f);
    OP(80, "bf", "cvt.rz.bf16.f32 d, a;", (fesetround(FE_TOWARDZERO), a.f));
    OP(90, "bf", "cvt{rnd}.bf16.f32 d, a;", a.f);
    OP(90, "bd", "cvt{rnd}.bf16.f64 d, a;", a.f);
    OP(90, "fb", "cvt.f32.bf16 d, a;", a.f);
    OP(90, "db", "cvt.f64.bf16 d, a;", a.f);
    OP(90, "hb", "cvt.rn.f16.bf16 d, a;", a.f);
    OP(90, "bh", "cvt.rn.bf16.f16 d, a;", a.f);
    OP(80, "hf", "cvt.rn.relu.f16.f32 d, a;", relu(a.f));
    OP(80, "hf", "cvt.rn.satfinite.f16.f32 d, a;", finite(a.f, 65504));
    OP(80, "iff", "cvt.rn.f16x2.f32 d, a, b;", half(a.f) << 16 | half(b.f));
    OP(80, "iff", "cvt.rn.relu.bf16x2.f32 d, a, b;", brain(relu(a.f)) << 16 | brain(relu(b.f)));
    OP(90, "ff", "cvt.rn.tf32.f32 d, a;", round_to(a.f, 8, 10));
    OP(89, "sff", "cvt.rn.satfinite.e4m3x2.f32 d, a, b;", e4m3(a.f) << 8 | e4m3(b.f));
    OP(89, "sff", "cvt.rn.satfinite.relu.e5m2x2.f32 d, a, b;", e5m2(relu(a.f)) << 8 | e5m2(relu(b.f)));
    OP(89, "shh", "mov.b32 t, {a, b}; cvt.rn.satfinite.e4m3x2.f16x2 d, t;", e4m3(b.f) << 8 | e4m3(a.f));
    OP(89, "is", "cvt.rn.f16x2.e4m3x2 d, a;", half(from_e4m3(a.u >> 8)) << 16 | half(from_e4m3(a.u)));
    OP(89, "is", "cvt.rn.f16x2.e5m2x2 d, a;", half(decode(a.u >> 8, 5, 2)) << 16 | half(decode(a.u & 255, 5, 2)));

    OP(75, "ff", "cvt{rndi}{ftz}.f32.f32 d, a;", nearbyintl(a.f));
    OP(75, "dd", "cvt{rndi}.f64.f64 d, a;", nearbyintl(a.f));
    OP(75, "hh", "cvt{rndi}.f16.f16 d, a;", nearbyintl(a.f));
    OP(90, "bb", "cvt.rni.bf16.bf16 d, a;", nearbyintl(a.f));
    OP(75, "if", "cvt{rndi}{ftz}.s32.f32 d, a;", to_integer(a.f, 32, true));
    OP(75, "if", "cvt{rndi}.u32.f32 d, a;", to_integer(a.f, 32, false));
    OP(75, "if", "cvt.rzi.u8.f32 d, a;", to_integer(truncl(a.f), 8, false));
    OP(75, "if", "cvt.rni.s8.f32 d, a;", to_integer(a.f, 8, true));
    OP(75, "sf", "cvt.rni.s16.f32 d, a;", to_integer(a.f, 16, true));
    OP(75, "sf", "cvt.rni.u16.f32 d, a;", to_integer(a.f, 16, false));
    OP(75, "lf", "cvt{rndi}.s64.f32 d, a;", to_integer(a.f, 64, true));
    OP(75, "lf", "cvt.rni.u64.f32 d, a;", to_integer(a.f, 64, false));
    OP(75, "id", "cvt{rndi}.s32.f64 d, a;", to_integer(a.f, 32, true, true));
    OP(75, "id", "cvt.rni.u32.f64 d, a;", to_integer(a.f, 32, false, true));
    OP(75, "ld", "cvt{rndi}.s64.f64 d, a;", to_integer(a.f, 64, true));
    OP(75, "ld", "cvt.rni.u64.f64 d, a;", to_integer(a.f, 64, false));
    OP(75, "ih", "cvt{rndi}.s32.f16 d, a;", to_integer(a.f, 32, true));
    OP(90, "ib", "cvt.rni.s32.bf16 d, a;", to_integer(a.f, 32, true));
    OP(75, "fi", "cvt{rnd}.f32.s32 d, a;", real(a.s));
    OP(75, "fi", "cvt{rnd}.f32.u32 d, a;", real(a.u));
    OP(75, "fl", "cvt{rnd}.f32.s64 d, a;", real(a.s));
    OP(75, "fl", "cvt{rnd}.f32.u64 d, a;", real(a.u));
    OP(75, "fs", "cvt.rn.f32.s16 d, a;", real(a.s));
    OP(75, "fi", "shr.u32 t, a, 16; cvt.rn.f32.u16 d, t;", real(a.u >> 16));
    OP(75, "fi", "shr.u32 t, a, 8; cvt.rn.f32.s8 d, t;", real(s8(a.u >> 8)));
    OP(75, "fi", "shr.u32 t, a, 24; cvt.rn.f32.u8 d, t;", real(a.u >> 24));
    OP(75, "di", "cvt.rn.f64.s32 d, a;", real(a.s));
    OP(75, "di", "cvt.rn.f64.u32 d, a;", real(a.u));
    OP(75, "dl", "cvt{rnd}.f64.s64 d, a;", real(a.s));
    OP(75, "dl", "cvt{rnd}.f64.u64 d, a;", real(a.u));
    OP(75, "hi", "cvt{rnd}.f16.s32 d, a;", real(a.s));
    OP(75, "hl", "cvt.rn.f16.u64 d, a;", real(a.u));
    OP(90, "bi", "cvt{rnd}.bf16.s32 d, a;", real(a.s));
}

}  // namespace

void add_float_operations() {
    add_single_and_double();
    add_approximations();
    add_halves();
    add_conversions();
}
