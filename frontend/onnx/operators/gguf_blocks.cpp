// DequantizePacked: GGUF's block formats, each as the formula of one element.

#include <array>
#include <limits>

#include "frontend/onnx/file/tensor_data.h"
#include "frontend/onnx/messages.h"
#include "frontend/onnx/tensors/math.h"
#include "frontend/onnx/tensors/views.h"
#include "frontend/onnx/translation/operator_table.h"

namespace ingot {
namespace {

Expr real(const Expr& integer) { return cast(DType::Float32, integer); }
Expr number(double value) { return literal(DType::Float32, value); }
Expr shifted_down(const Expr& x, const Expr& count) {
  return binary(Op::Shr, x, cast(x.dtype(), count));
}
/// 2 to the power of an int32 within [-126, 127].
Expr power_of_two(const Expr& exponent) {
  return bitcast(DType::Float32, (exponent + 127) * (1 << 23));
}

/// The fields of the block that starts at byte `start`. Integers are int32.
struct Fields {
  Value bytes;
  Expr start;

  Expr byte(const Expr& offset) const { return cast(DType::Int32, bytes({start + offset})); }
  Expr signed_byte(const Expr& offset) const { return binary(Op::Xor, byte(offset), 128) - 128; }
  Expr word(int64_t offset) const { return byte(offset) + byte(offset + 1) * 256; }
  Expr float32(int64_t offset) const {
    return bitcast(DType::Float32, word(offset) | binary(Op::Shl, word(offset + 2), 16));
  }

  Expr float16(int64_t offset) const {
    const Expr bits = word(offset);
    const Expr exponent = shifted_down(bits, 10) & 31;
    const Expr fraction = bits & 1023;
    const Expr finite =
        real(select(eq(exponent, 0), fraction * 2, fraction + 1024)) * power_of_two(exponent - 25);
    const Expr special = select(eq(fraction, 0), number(std::numeric_limits<double>::infinity()),
                                number(std::numeric_limits<double>::quiet_NaN()));
    const Expr magnitude = select(eq(exponent, 31), special, finite);
    return select(lt(bits, 32768), magnitude, -magnitude);
  }

  /// Code `j` of `width` bits. A run of `run` bytes holds that many codes in its lowest bits, the
  /// next ones in the bits above, and so on.
  Expr code(int64_t offset, int64_t width, int64_t run, const Expr& j) const {
    const int64_t per_byte = 8 / width;
    const Expr holder = byte(offset + floor_div(j, run * per_byte) * run + floor_mod(j, run));
    return shifted_down(holder, floor_mod(floor_div(j, run), per_byte) * width) &
           ((1 << width) - 1);
  }
};

/// Codes of 4 bits from `low` on, with their fifth bits in the four bytes before.
Expr five_bit_code(const Fields& f, int64_t low, const Expr& j) {
  return f.code(low, 4, 16, j) + f.code(low - 4, 1, 1, j) * 16;
}

/// Q4_K and Q5_K: each 32 elements have a scale and a minimum of 6 bits.
Expr with_scale_and_minimum(const Fields& f, const Expr& j, const Expr& code) {
  const Expr part = floor_div(j, 32);
  const auto six_bits = [&](int64_t offset, int64_t shift) {
    const Expr own = f.byte(offset + floor_mod(part, 4));
    const Expr low = shifted_down(f.byte(12 + floor_mod(part, 4)), shift) & 15;
    return real(select(lt(part, 4), own & 63, low + shifted_down(own, 6) * 16));
  };
  return f.float16(0) * six_bits(4, 0) * real(code) - f.float16(2) * six_bits(8, 4);
}

Expr looked_up(const Expr& code, const std::array<int, 16>& table) {
  std::vector<Expr> entries;
  entries.reserve(table.size());
  for (const int entry : table) entries.push_back(number(entry));
  return pick(code, entries);
}

Expr nonlinear_level(const Expr& code) {
  return looked_up(code,
                   {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113});
}

/// Twice the value of a 4-bit float.
Expr doubled_float4(const Expr& code) {
  return looked_up(code, {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12});
}

Expr q2_k(const Fields& f, const Expr& j) {
  const Expr both = f.byte(floor_div(j, 16));
  return f.float16(80) * real(both & 15) * real(f.code(16, 2, 32, j)) -
         f.float16(82) * real(shifted_down(both, 4));
}

Expr q3_k(const Fields& f, const Expr& j) {
  const Expr part = floor_div(j, 16);
  const Expr scale = f.code(96, 4, 8, part) + f.code(104, 2, 4, part) * 16 - 32;
  return f.float16(108) * real(scale) * real(f.code(32, 2, 32, j) + f.code(0, 1, 32, j) * 4 - 4);
}

Expr q6_k(const Fields& f, const Expr& j) {
  return f.float16(208) * real(f.signed_byte(192 + floor_div(j, 16))) *
         real(f.code(0, 4, 64, j) + f.code(128, 2, 32, j) * 16 - 32);
}

Expr iq4_xs(const Fields& f, const Expr& j) {
  const Expr part = floor_div(j, 32);
  const Expr scale = f.code(4, 4, 1, part) + f.code(2, 2, 1, part) * 16 - 32;
  return f.float16(0) * real(scale) * nonlinear_level(f.code(8, 4, 16, j));
}

/// A byte is a fraction whose digits in base 3 are codes. The runs have 32, 16 and 4 bytes.
Expr tq1_0(const Fields& f, const Expr& j) {
  const auto by_run = [&](const std::function<Expr(int64_t, const Expr&, int64_t)>& of) {
    return select(lt(j, 160), of(0, j, 32),
                  select(lt(j, 240), of(32, j - 160, 16), of(48, j - 240, 4)));
  };
  const Expr offset =
      by_run([](int64_t first, const Expr& k, int64_t run) { return first + floor_mod(k, run); });
  const Expr digit = by_run([](int64_t, const Expr& k, int64_t run) { return floor_div(k, run); });
  const Expr fraction = (f.byte(offset) * cast(DType::Int32, pick(digit, {1, 3, 9, 27, 81}))) & 255;
  return f.float16(52) * real(shifted_down(fraction * 3, 8) - 1);
}

Expr mxfp4(const Fields& f, const Expr& j) {
  // 2^(e - 128) in two factors, since it is subnormal for the least e.
  const Expr e = f.byte(0);
  const Expr scale = power_of_two(maximum(e, 2) - 128) * power_of_two(minimum(e, 2) - 2);
  return scale * doubled_float4(f.code(1, 4, 16, j));
}

/// Each 16 elements have an unsigned 8-bit float as their scale, in which NaN counts as 0.
Expr nvfp4(const Fields& f, const Expr& j) {
  const Expr bits = f.byte(floor_div(j, 16));
  const Expr exponent = shifted_down(bits, 3) & 15;
  const Expr scale =
      real(select(eq(exponent, 0), (bits & 7) * 2, (bits & 7) + 8)) * power_of_two(exponent - 11);
  return select(eq(bits, 127), 0, scale) * doubled_float4(f.code(4, 4, 8, j));
}

struct Format {
  std::string_view name;
  int64_t elements;
  int64_t bytes;
  /// Element `j` of a block.
  Expr (*element)(const Fields& f, const Expr& j);
};

const std::vector<Format>& formats() {
  using F = const Fields&;
  using J = const Expr&;
  static const std::vector<Format> all = {
      {"gguf:q1_0", 128, 18,
       [](F f, J j) { return f.float16(0) * real(f.code(2, 1, 1, j) * 2 - 1); }},
      {"gguf:q2_0", 64, 18, [](F f, J j) { return f.float16(0) * real(f.code(2, 2, 1, j) - 1); }},
      {"gguf:q4_0", 32, 18, [](F f, J j) { return f.float16(0) * real(f.code(2, 4, 16, j) - 8); }},
      {"gguf:q4_1", 32, 20,
       [](F f, J j) { return f.float16(0) * real(f.code(4, 4, 16, j)) + f.float16(2); }},
      {"gguf:q5_0", 32, 22,
       [](F f, J j) { return f.float16(0) * real(five_bit_code(f, 6, j) - 16); }},
      {"gguf:q5_1", 32, 24,
       [](F f, J j) { return f.float16(0) * real(five_bit_code(f, 8, j)) + f.float16(2); }},
      {"gguf:q8_0", 32, 34, [](F f, J j) { return f.float16(0) * real(f.signed_byte(2 + j)); }},
      {"gguf:q8_1", 32, 36, [](F f, J j) { return f.float16(0) * real(f.signed_byte(4 + j)); }},
      {"gguf:q2_k", 256, 84, q2_k},
      {"gguf:q3_k", 256, 110, q3_k},
      {"gguf:q4_k", 256, 144,
       [](F f, J j) { return with_scale_and_minimum(f, j, f.code(16, 4, 32, j)); }},
      {"gguf:q5_k", 256, 176,
       [](F f, J j) {
         return with_scale_and_minimum(f, j, f.code(48, 4, 32, j) + f.code(16, 1, 32, j) * 16);
       }},
      {"gguf:q6_k", 256, 210, q6_k},
      {"gguf:q8_k", 256, 292, [](F f, J j) { return f.float32(0) * real(f.signed_byte(4 + j)); }},
      {"gguf:iq4_nl", 32, 18,
       [](F f, J j) { return f.float16(0) * nonlinear_level(f.code(2, 4, 16, j)); }},
      {"gguf:iq4_xs", 256, 136, iq4_xs},
      {"gguf:tq1_0", 256, 54, tq1_0},
      {"gguf:tq2_0", 256, 66,
       [](F f, J j) { return f.float16(64) * real(f.code(0, 2, 32, j) - 1); }},
      {"gguf:mxfp4", 32, 17, mxfp4},
      {"gguf:nvfp4", 64, 36, nvfp4},
  };
  return all;
}

const Format& format_named(const std::string& name) {
  std::vector<std::string> names;
  for (const Format& format : formats()) {
    if (format.name == name) return format;
    names.emplace_back(format.name);
  }
  refuse("the format {} is not supported. Quantise the weights to one of: {}.", in_quotes(name),
         join_text(names));
}

Results import_dequantize_packed(Call& call, TensorBuilder& b) {
  const Format& format = format_named(call.text("format"));
  const Extents extents = call.integers("shape");
  const int64_t blocks = file::checked_count(extents) / format.elements;
  const DType type = call.dtype("output_dtype", DType::Float32);
  if (extents.empty() || extents.back() % format.elements != 0) {
    refuse("the rows of the shape {} must be whole blocks of {}.", bracketed(extents),
           format.elements);
  }
  if (call.input(0).dtype() != DType::UInt8 || !is_float(type)) {
    refuse("the input must be uint8, and the result of a float type.");
  }
  const Value bytes = conform(b, call.input(0), {blocks * format.bytes}, "the input");
  const Value decoded = b.compute(static_shape(extents), [&](const Indices& i) {
    const Expr position = flatten(i, row_major_strides(extents));
    return format.element({bytes, floor_div(position, format.elements) * format.bytes},
                          floor_mod(position, format.elements));
  });
  return convert(b, decoded, type);
}

}  // namespace

Operators gguf_block_operators() {
  return {
      {"DequantizePacked", 29, import_dequantize_packed,
       "Not the formats `gguf:iq1_*` to `gguf:iq3_*`."},
  };
}

}  // namespace ingot
