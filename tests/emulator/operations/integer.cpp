// Integer and bit operations.
#include <algorithm>

#include "operation.h"

namespace {

s64 clamp(s64 value, s64 low, s64 high) { return std::min(std::max(value, low), high); }
s64 saturate(s64 value) { return clamp(value, INT32_MIN, INT32_MAX); }
s64 extend(u64 bits, int width) { return s64(bits << (64 - width)) >> (64 - width); }
u64 ones(u64 count) { return count >= 64 ? ~0ull : (1ull << count) - 1; }
int highest_bit(u64 bits) { return bits ? 63 - __builtin_clzll(bits) : -1; }

u64 reversed(u64 bits, int width) {
    u64 result = 0;
    for (int bit = 0; bit < width; ++bit) result |= (bits >> bit & 1) << (width - 1 - bit);
    return result;
}

u64 extract(u64 bits, u8 start, u8 length, int width, bool is_signed) {
    bool sign = is_signed && length && bits >> std::min(start + length - 1, width - 1) & 1;
    u64 result = 0;
    for (int bit = 0; bit < width; ++bit)
        result |= u64(bit < length && start + bit < width ? bits >> (start + bit) & 1 : sign) << bit;
    return result;
}

u64 insert(u64 field, u64 into, u8 start, u8 length, int width) {
    for (int bit = 0; bit < length && start + bit < width; ++bit)
        into = (into & ~(1ull << (start + bit))) | (field >> bit & 1) << (start + bit);
    return into;
}

u32 permute(u32 low, u32 high, u32 selectors) {
    u32 result = 0;
    for (int place = 0; place < 4; ++place) {
        int selector = selectors >> 4 * place & 15;
        s8 byte = (u64(high) << 32 | low) >> 8 * (selector & 7);
        result |= u32(u8(selector & 8 ? byte >> 7 : byte)) << 8 * place;
    }
    return result;
}

u32 permute_in_mode(Value a, Value b, Value c, std::vector<u32> modes) { return permute(a.u, b.u, modes[c.u & 3]); }

// Applies `each` to the parts of three words, and packs the results.
template <class Each> u32 by_parts(int width, bool is_signed, Value a, Value b, Value c, Each each) {
    auto part = [&](Value of, int at) { return is_signed ? extend(of.u >> at, width) : s64(of.u >> at & ones(width)); };
    u32 result = 0;
    for (int at = 0; at < 32; at += width) result |= (each(part(a, at), part(b, at), part(c, at)) & ones(width)) << at;
    return result;
}

s64 dot(u32 a, int a_width, bool a_is_signed, u32 b, bool b_is_signed) {
    s64 sum = 0;
    for (int index = 0; index < 32 / a_width; ++index) {
        u64 left = a >> a_width * index & ones(a_width), right = b >> 8 * index & 255;
        sum += (a_is_signed ? extend(left, a_width) : s64(left)) * (b_is_signed ? extend(right, 8) : s64(right));
    }
    return sum;
}

u32 byte_distances(u32 a, u32 b) {
    u32 sum = 0;
    for (int at = 0; at < 32; at += 8) sum += std::abs(int(a >> at & 255) - int(b >> at & 255));
    return sum;
}

#define PARTS(width, is_signed, expression) by_parts(width, is_signed, a, b, c, [](s64 a, s64 b, s64 c) -> s64 { return expression; })

void add_arithmetic() {
    for (std::string size : {"16", "32", "64"}) {
        char type = size == "16" ? 's' : size == "32" ? 'i' : 'l';
        std::string one(2, type), two(3, type), three(4, type);
        OP(75, two, "add.s" + size + " d, a, b;", a.u + b.u);
        OP(75, two, "sub.s" + size + " d, a, b;", a.u - b.u);
        OP(75, three, "sub.s" + size + " d, c, a; sub.s" + size + " d, d, b;", c.u - a.u - b.u);
        OP(75, three, "add.s" + size + " d, c, a; add.s" + size + " d, d, b;", c.u + a.u + b.u);
        OP(75, one, "add.s" + size + " d, a, -77;", a.u - 77);
        OP(75, one, "neg.s" + size + " d, a;", -a.u);
        OP(75, one, "abs.s" + size + " d, a;", a.s < 0 ? -a.u : a.u);
        OP(75, two, "mul.lo.s" + size + " d, a, b;", a.u * b.u);
        OP(75, one, "mul.lo.s" + size + " d, a, -3;", a.u * -3);
        OP(75, three, "mad.lo.s" + size + " d, a, b, c;", a.u * b.u + c.u);
        OP(75, three, "mul.lo.s" + size + " d, a, b; sub.s" + size + " d, d, c;", a.u * b.u - c.u);
        OP(75, two, "min.s" + size + " d, a, b;", std::min(a.s, b.s));
        OP(75, two, "max.s" + size + " d, a, b;", std::max(a.s, b.s));
        OP(75, two, "min.u" + size + " d, a, b;", std::min(a.u, b.u));
        OP(75, two, "max.u" + size + " d, a, b;", std::max(a.u, b.u));
        OP(75, three, "max.s" + size + " d, a, b; max.s" + size + " d, d, c;", std::max({a.s, b.s, c.s}));
        OP(75, three, "min.u" + size + " d, a, b; min.u" + size + " d, d, c;", std::min({a.u, b.u, c.u}));
        OP(75, three, "sad.s" + size + " d, a, b, c;", c.u + (a.s < b.s ? b.u - a.u : a.u - b.u));
        OP(75, three, "sad.u" + size + " d, a, b, c;", c.u + (a.u < b.u ? b.u - a.u : a.u - b.u));
        // Division by zero has no defined result.
        std::string divisor = "setp.eq.b" + size + " p, b, 0; @p mov.b" + size + " b, 5; ";
        OP(75, two, divisor + "div.u" + size + " d, a, b;", a.u / (b.u ? b.u : 5));
        OP(75, two, divisor + "rem.u" + size + " d, a, b;", a.u % (b.u ? b.u : 5));
        OP(75, two, divisor + "div.s" + size + " d, a, b;", s64(s128(a.s) / (b.s ? b.s : 5)));
        OP(75, two, divisor + "rem.s" + size + " d, a, b;", s64(s128(a.s) % (b.s ? b.s : 5)));
        OP(75, one, "div.s" + size + " d, a, 7;", a.s / 7);
        OP(75, one, "rem.u" + size + " d, a, 1000;", a.u % 1000);
    }
    OP(75, "iii", "add.sat.s32 d, a, b;", saturate(a.s + b.s));
    OP(75, "iii", "sub.sat.s32 d, a, b;", saturate(a.s - b.s));
    OP(75, "sss", "mul.hi.s16 d, a, b;", a.s * b.s >> 16);
    OP(75, "iii", "mul.hi.s32 d, a, b;", a.s * b.s >> 32);
    OP(75, "iii", "mul.hi.u32 d, a, b;", a.u * b.u >> 32);
    OP(75, "lll", "mul.hi.s64 d, a, b;", u64(s128(a.s) * b.s >> 64));
    OP(75, "lll", "mul.hi.u64 d, a, b;", u64(u128(a.u) * b.u >> 64));
    OP(75, "iiii", "mad.hi.s32 d, a, b, c;", (a.s * b.s >> 32) + c.s);
    OP(75, "iiii", "mad.hi.u32 d, a, b, c;", (a.u * b.u >> 32) + c.u);
    OP(75, "iiii", "mad.hi.sat.s32 d, a, b, c;", saturate((a.s * b.s >> 32) + c.s));
    OP(75, "llll", "mad.hi.u64 d, a, b, c;", u64(u128(a.u) * b.u >> 64) + c.u);
    OP(75, "iss", "mul.wide.s16 d, a, b;", a.s * b.s);
    OP(75, "lii", "mul.wide.s32 d, a, b;", a.s * b.s);
    OP(75, "lii", "mul.wide.u32 d, a, b;", a.u * b.u);
    OP(75, "liil", "mad.wide.s32 d, a, b, c;", a.s * b.s + c.u);
    OP(75, "liil", "mad.wide.u32 d, a, b, c;", a.u * b.u + c.u);
    OP(75, "liil", "mul.wide.u32 d, a, b; sub.s64 d, d, c;", a.u * b.u - c.u);
    OP(75, "lil", "mad.wide.s32 d, a, -12, b;", a.s * -12 + b.u);
    OP(75, "iii", "mul24.lo.s32 d, a, b;", extend(a.u, 24) * extend(b.u, 24));
    OP(75, "iii", "mul24.hi.u32 d, a, b;", (a.u & 0xffffff) * (b.u & 0xffffff) >> 16);
    OP(75, "iiii", "add.cc.u32 t, a, b; addc.u32 d, c, 0;", c.u + ((a.u + b.u) >> 32));
    OP(75, "iiii", "sub.cc.u32 t, a, b; subc.u32 d, c, 0;", c.u - (a.u < b.u));
    OP(75, "iiii", "add.cc.u32 t, a, b; addc.cc.u32 t, b, c; addc.u32 d, 0, 0;", (b.u + c.u + ((a.u + b.u) >> 32)) >> 32);
    OP(75, "iiii", "sub.cc.u32 t, a, b; subc.cc.u32 t, b, c; subc.u32 d, 0, 0;", -(b.u < c.u + (a.u < b.u)));
    OP(75, "iiii", "mad.lo.cc.u32 t, a, b, c; madc.hi.u32 d, a, b, 0;", (a.u * b.u + c.u) >> 32);
    OP(75, "iiii", "mad.lo.cc.u32 t, a, b, c; madc.hi.cc.u32 t, a, b, c; addc.u32 d, t, t;",
       2 * u32(((a.u * b.u + c.u) >> 32) + c.u) + ((((a.u * b.u + c.u) >> 32) + c.u) >> 32));
    OP(75, "llll", "add.cc.u64 w, a, b; addc.u64 d, c, 0;", c.u + (a.u + b.u < a.u));
    OP(75, "llll", "sub.cc.u64 w, a, b; subc.u64 d, c, 0;", c.u - (a.u < b.u));
    OP(75, "llll", "mad.lo.cc.u64 w, a, b, c; madc.hi.u64 d, a, b, 0;", u64((u128(a.u) * b.u + c.u) >> 64));
    OP(75, "iiii", "add.s32 t, a, b; max.s32 d, t, c;", std::max<s64>(s32(a.u + b.u), c.s));
    OP(75, "iiii", "sub.s32 t, a, b; min.u32 d, t, c;", std::min<u64>(u32(a.u - b.u), c.u));
}

void add_shifts() {
    OP(75, "ssn", "shl.b16 d, a, b;", b.u > 15 ? 0 : a.u << b.u);
    OP(75, "ssn", "shr.s16 d, a, b;", a.s >> std::min<u64>(b.u, 15));
    OP(75, "iin", "shl.b32 d, a, b;", b.u > 31 ? 0 : a.u << b.u);
    OP(75, "iin", "shr.u32 d, a, b;", b.u > 31 ? 0 : a.u >> b.u);
    OP(75, "iin", "shr.s32 d, a, b;", a.s >> std::min<u64>(b.u, 31));
    OP(75, "lln", "shl.b64 d, a, b;", b.u > 63 ? 0 : a.u << b.u);
    OP(75, "lln", "shr.u64 d, a, b;", b.u > 63 ? 0 : a.u >> b.u);
    OP(75, "lln", "shr.s64 d, a, b;", a.s >> std::min<u64>(b.u, 63));
    OP(75, "iiin", "shf.l.wrap.b32 d, a, b, c;", (b.u << 32 | a.u) << (c.u & 31) >> 32);
    OP(75, "iiin", "shf.r.wrap.b32 d, a, b, c;", (b.u << 32 | a.u) >> (c.u & 31));
    OP(75, "iiin", "shf.l.clamp.b32 d, a, b, c;", (b.u << 32 | a.u) << std::min<u64>(c.u, 32) >> 32);
    OP(75, "iiin", "shf.r.clamp.b32 d, a, b, c;", (b.u << 32 | a.u) >> std::min<u64>(c.u, 32));
    OP(75, "iii", "shl.b32 t, a, 5; add.s32 d, t, b;", (a.u << 5) + b.u);
    OP(75, "iii", "shl.b32 t, a, 5; sub.s32 d, b, t;", b.u - (a.u << 5));
    OP(75, "iii", "shl.b32 t, a, 5; sub.s32 d, t, b;", (a.u << 5) - b.u);
    OP(75, "iii", "shr.u32 t, a, 5; add.s32 d, t, b;", (a.u >> 5) + b.u);
    OP(75, "iii", "shr.s32 t, a, 5; add.s32 d, t, b;", (a.s >> 5) + b.u);
    OP(75, "iii", "shr.s32 t, a, 5; sub.s32 d, b, t;", b.u - (a.s >> 5));
    OP(75, "iii", "shr.u32 t, a, 5; sub.s32 d, t, b;", (a.u >> 5) - b.u);
    OP(75, "lll", "shl.b64 w, a, 3; add.s64 d, w, b;", (a.u << 3) + b.u);
    OP(75, "lll", "shl.b64 w, a, 3; sub.s64 d, b, w;", b.u - (a.u << 3));
    OP(75, "lll", "shl.b64 w, a, 3; sub.s64 d, w, b;", (a.u << 3) - b.u);
    OP(75, "lil", "cvt.s64.s32 w, a; shl.b64 w, w, 4; add.s64 d, w, b;", a.s * 16 + b.u);
    OP(75, "lil", "cvt.s64.s32 w, a; shl.b64 w, w, 4; sub.s64 d, b, w;", b.u - a.s * 16);
}

void add_bits() {
    OP(75, "iiii", "lop3.b32 d, a, b, c, 0x96;", a.u ^ b.u ^ c.u);
    OP(75, "iiii", "lop3.b32 d, a, b, c, 0xca;", (a.u & b.u) | (~a.u & c.u));
    OP(75, "llll", "not.b64 w, a; and.b64 w, w, b; or.b64 d, w, c;", (~a.u & b.u) | c.u);
    OP(75, "ii", "cnot.b32 d, a;", !a.u);
    OP(75, "ii", "popc.b32 d, a;", __builtin_popcountll(a.u));
    OP(75, "ii", "not.b32 t, a; popc.b32 d, t;", 32 - __builtin_popcountll(a.u));
    OP(75, "il", "popc.b64 d, a;", __builtin_popcountll(a.u));
    OP(75, "ii", "clz.b32 d, a;", 31 - highest_bit(a.u));
    OP(75, "il", "clz.b64 d, a;", 63 - highest_bit(a.u));
    OP(75, "ii", "bfind.u32 d, a;", highest_bit(a.u));
    OP(75, "ii", "bfind.s32 d, a;", highest_bit(a.s < 0 ? ~a.s : a.s));
    OP(75, "il", "bfind.u64 d, a;", highest_bit(a.u));
    OP(75, "il", "bfind.s64 d, a;", highest_bit(a.s < 0 ? ~a.s : a.s));
    OP(75, "ii", "bfind.shiftamt.u32 d, a;", a.u ? 31 - highest_bit(a.u) : -1);
    OP(75, "il", "bfind.shiftamt.u64 d, a;", a.u ? 63 - highest_bit(a.u) : -1);
    OP(75, "ii", "brev.b32 d, a;", reversed(a.u, 32));
    OP(75, "ll", "brev.b64 d, a;", reversed(a.u, 64));
    std::string bytes = "and.b32 b, b, 255; and.b32 c, c, 255; ";
    OP(75, "iinn", bytes + "bfe.u32 d, a, b, c;", extract(a.u, b.u, c.u, 32, false));
    OP(75, "iinn", bytes + "bfe.s32 d, a, b, c;", extract(a.u, b.u, c.u, 32, true));
    OP(75, "llnn", bytes + "bfe.u64 d, a, b, c;", extract(a.u, b.u, c.u, 64, false));
    OP(75, "llnn", bytes + "bfe.s64 d, a, b, c;", extract(a.u, b.u, c.u, 64, true));
    OP(75, "iinn", bytes + "bfi.b32 d, a, 0x12345678, b, c;", insert(a.u, 0x12345678, b.u, c.u, 32));
    OP(75, "llnn", bytes + "bfi.b64 d, a, 0x123456789abcdef, b, c;", insert(a.u, 0x123456789abcdef, b.u, c.u, 64));
    OP(75, "iin", "szext.wrap.s32 d, a, b;", b.u & 31 ? extend(a.u, b.u & 31) : 0);
    OP(75, "iin", "szext.clamp.s32 d, a, b;", b.u ? extend(a.u, std::min<u64>(b.u, 32)) : 0);
    OP(75, "iin", "szext.clamp.u32 d, a, b;", a.u & ones(b.u));
    OP(75, "inn", "bmsk.wrap.b32 d, a, b;", ones(b.u & 31) << (a.u & 31));
    OP(75, "inn", "bmsk.clamp.b32 d, a, b;", a.u > 31 ? 0 : ones(b.u) << a.u);
    OP(75, "iiii", "prmt.b32 d, a, b, c;", permute(a.u, b.u, c.u));
    OP(75, "iiii", "prmt.b32.f4e d, a, b, c;", permute_in_mode(a, b, c, {0x3210, 0x4321, 0x5432, 0x6543}));
    OP(75, "iiii", "prmt.b32.b4e d, a, b, c;", permute_in_mode(a, b, c, {0x5670, 0x6701, 0x7012, 0x0123}));
    OP(75, "iiii", "prmt.b32.rc8 d, a, b, c;", permute_in_mode(a, b, c, {0x0000, 0x1111, 0x2222, 0x3333}));
    OP(75, "iiii", "prmt.b32.ecl d, a, b, c;", permute_in_mode(a, b, c, {0x3210, 0x3211, 0x3222, 0x3333}));
    OP(75, "iiii", "prmt.b32.ecr d, a, b, c;", permute_in_mode(a, b, c, {0x0000, 0x1110, 0x2210, 0x3210}));
    OP(75, "iiii", "prmt.b32.rc16 d, a, b, c;", permute_in_mode(a, b, c, {0x1010, 0x3232, 0x1010, 0x3232}));
}

void add_comparisons() {
    OP(75, "iii", "setp.{cmp}.s32 p, a, b; selp.b32 d, 3, 8, p;", compare(a.s, b.s) ? 3 : 8);
    OP(75, "iii", "set.{cmp}.u32.u32 d, a, b;", -compare(a.u, b.u));
    OP(75, "ill", "setp.{cmp}.s64 p, a, b; selp.b32 d, 3, 8, p;", compare(a.s, b.s) ? 3 : 8);
    OP(75, "llll", "setp.{cmp}.u64 p, a, b; selp.b64 d, c, a, p;", compare(a.u, b.u) ? c.u : a.u);
    OP(75, "iss", "setp.lt.s16 p, a, b; selp.b32 d, 3, 8, p;", a.s < b.s ? 3 : 8);
    std::string first = "setp.gt.s32 q, c, 0; ", both = " selp.b32 t, 1, 0, p; selp.b32 u, 2, 0, q; add.s32 d, t, u;";
    OP(75, "iiii", first + "setp.lt.and.s32 p|q, a, b, q;" + both, c.s > 0 ? (a.s < b.s ? 1 : 2) : 0);
    OP(75, "iiii", first + "setp.lt.or.s32 p|q, a, b, !q;" + both, c.s > 0 ? (a.s < b.s ? 1 : 2) : 3);
    OP(75, "iiii", first + "setp.lt.xor.s32 p|q, a, b, q;" + both, (c.s > 0) != (a.s < b.s) ? 1 : 2);
    OP(75, "iiii", "and.b32 t, a, b; setp.ne.b32 p, t, 0; selp.b32 d, t, c, p;", a.u & b.u ? a.u & b.u : c.u);
    OP(75, "iiii", "slct.b32.s32 d, a, b, c;", c.s >= 0 ? a.u : b.u);
}

void add_conversions() {
    OP(75, "ii", "cvt.s32.s8 d, a;", s8(a.u));
    OP(75, "ii", "cvt.s32.s16 d, a;", s16(a.u));
    OP(75, "ii", "cvt.sat.u8.s32 d, a;", clamp(a.s, 0, 255));
    OP(75, "ii", "cvt.sat.s8.s32 d, a;", clamp(a.s, -128, 127));
    OP(75, "si", "cvt.sat.u16.s32 d, a;", clamp(a.s, 0, 65535));
    OP(75, "si", "cvt.sat.s16.s32 d, a;", clamp(a.s, -32768, 32767));
    OP(75, "si", "cvt.sat.s16.u32 d, a;", clamp(a.u, -32768, 32767));
    OP(75, "il", "cvt.sat.s32.s64 d, a;", saturate(a.s));
    OP(75, "iii", "cvt.pack.sat.s16.s32 d, a, b;", clamp(a.s, -32768, 32767) << 16 | u16(clamp(b.s, -32768, 32767)));
    OP(75, "iii", "cvt.pack.sat.u16.s32 d, a, b;", clamp(a.s, 0, 65535) << 16 | clamp(b.s, 0, 65535));
    OP(75, "innn", "cvt.pack.sat.u8.s32.b32 d, a, b, c;", c.u << 16 | clamp(a.s, 0, 255) << 8 | clamp(b.s, 0, 255));
    OP(75, "innn", "cvt.pack.sat.s4.s32.b32 d, a, b, c;", c.u << 8 | (clamp(a.s, -8, 7) & 15) << 4 | (clamp(b.s, -8, 7) & 15));
    OP(75, "innn", "cvt.pack.sat.u2.s32.b32 d, a, b, c;", c.u << 4 | clamp(a.s, 0, 3) << 2 | clamp(b.s, 0, 3));
}

void add_packed() {
    OP(75, "iiii", "dp4a.u32.u32 d, a, b, c;", dot(a.u, 8, false, b.u, false) + c.s);
    OP(75, "iiii", "dp4a.s32.u32 d, a, b, c;", dot(a.u, 8, true, b.u, false) + c.s);
    OP(75, "iiii", "dp4a.u32.s32 d, a, b, c;", dot(a.u, 8, false, b.u, true) + c.s);
    OP(75, "iiii", "dp2a.lo.s32.s32 d, a, b, c;", dot(a.u, 16, true, b.u, true) + c.s);
    OP(75, "iiii", "dp2a.hi.u32.s32 d, a, b, c;", dot(a.u, 16, false, b.u >> 16, true) + c.s);
    OP(75, "iiii", "vabsdiff4.u32.u32.u32 d, a, b, c;", PARTS(8, false, std::abs(a - b)));
    OP(75, "iiii", "vabsdiff4.s32.s32.s32 d, a, b, c;", PARTS(8, true, std::abs(a - b)));
    OP(75, "iiii", "vabsdiff4.u32.u32.u32.add d, a, b, c;", byte_distances(a.u, b.u) + c.u);
    OP(75, "iiii", "vadd4.u32.u32.u32.sat d, a, b, c;", PARTS(8, false, clamp(a + b, 0, 255)));
    OP(75, "iiii", "vsub2.s32.s32.s32.sat d, a, b, c;", PARTS(16, true, clamp(a - b, -32768, 32767)));
    OP(75, "iiii", "vmax4.s32.s32.s32 d, a, b, c;", PARTS(8, true, std::max(a, b)));
    OP(75, "iiii", "vmin2.u32.u32.u32 d, a, b, c;", PARTS(16, false, std::min(a, b)));
    OP(90, "iii", "add.s16x2 d, a, b;", PARTS(16, true, a + b));
    OP(90, "iii", "min.s16x2 d, a, b;", PARTS(16, true, std::min(a, b)));
    OP(90, "iii", "max.u16x2 d, a, b;", PARTS(16, false, std::max(a, b)));
    OP(90, "iii", "min.relu.s16x2 d, a, b;", PARTS(16, true, std::max<s64>(std::min(a, b), 0)));
    OP(90, "iii", "min.relu.s32 d, a, b;", std::max<s64>(std::min(a.s, b.s), 0));
    OP(90, "iiii", "max.s16x2 t, a, b; max.s16x2 d, t, c;", PARTS(16, true, std::max({a, b, c})));
    OP(90, "iiii", "add.s16x2 t, a, b; max.s16x2 d, t, c;", PARTS(16, true, std::max<s64>(s16(a + b), c)));
    OP(90, "iiii", "add.s32 t, a, b; min.relu.s32 d, t, c;", std::max<s64>(std::min<s64>(s32(a.u + b.u), c.s), 0));
    OP(90, "iii", "setp.ge.s32 p, a, b; max.s32 t, a, b; selp.b32 u, 1, 0, p; xor.b32 d, t, u;", std::max(a.s, b.s) ^ (a.s >= b.s));
    OP(90, "iii", "setp.le.u32 p, a, b; min.u32 t, a, b; selp.b32 u, 1, 0, p; xor.b32 d, t, u;", std::min(a.u, b.u) ^ (a.u <= b.u));
}

}  // namespace

void add_integer_operations() {
    add_arithmetic();
    add_shifts();
    add_bits();
    add_comparisons();
    add_conversions();
    add_packed();
}
