// The products of a linear layer, in its own type or in FP8.
#pragma once

#include "core/context.h"
#include "core/problems.h"

namespace pf::ops {

enum class Precision { Own, Fp8 };

Precision parse_precision(std::optional<std::string_view> name);
void require_precision_fits(Precision precision, DType dtype);

// Tensor cores want rows of codes to be whole vectors.
inline int64_t padded_length(int64_t codes) { return round_up(codes, 16); }

struct Codes {
  Matrix q;  // its rows are filled up with zeros to their padded length
  RowScales scales;
};

// The rows of x, as a product reads it.
Codes quantized_rows(Context& context, const Matrix& x, DType code);

// These do nothing for an empty result.
void multiply(Context& context, const Product& product, Precision precision = Precision::Own);

// Stores a @ b in `out`, or its transpose. `out` may be absent.
void multiply_into(Context& context, const Tensor& out, bool transposed, const Matrix& a,
                   const Matrix& b, Precision precision);

// Returns dz for a dy of a @ b. Takes a dy that is not empty, without data.
Matrix product_activation_grad(Context& context, const ActivationGrad& pass, const Matrix& a,
                               const Matrix& b, Precision precision);

}  // namespace pf::ops
