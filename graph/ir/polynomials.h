#pragma once

#include <optional>

#include "graph/ir/linear_form.h"

// Products and quotients of indices with symbols. Products are multiplied out, so that the atoms
// of a LinearForm are monomials, and equal sizes have one form.
namespace ingot {

/// a * b as a sum of monomials. None if that would be very long.
std::optional<LinearForm> multiplied_out(const Expr& a, const Expr& b);

/// x = quotient * divisor + rest, as polynomials.
struct Division {
  Expr quotient;
  Expr rest;
};
/// `divisor` is a size that is no constant.
Division divide_polynomials(const Expr& x, const Expr& divisor);
/// The size that gives `size` when it is multiplied by `divisor`, if there is one.
std::optional<Expr> exact_quotient(const Expr& size, const Expr& divisor);

/// The factors of a monomial, in order.
Indices factors_of(const Expr& monomial);

}  // namespace ingot
