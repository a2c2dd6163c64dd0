// Every operator has one attribute: text such as "api=layer_norm;roles=ggc;epsilon=1e-05".
//
// Saved programs hold this text, so an operator can gain an option without breaking them. It also
// carries what Paddle's graphs cannot (float64, lists of int64), and Paddle's cost for each call
// grows with the number of attributes that are registered.
#pragma once

#include <optional>
#include <string_view>

#include "core/number.h"
#include "core/tensor.h"
#include "ops/operands.h"

namespace pf::binding {

// Removes the text up to the first separator, and the separator, from `rest`.
std::string_view take_until(char separator, std::string_view& rest);

// Integers with commas between them.
Shape parse_shape(std::string_view text);

class Options {
 public:
  explicit Options(std::string_view text) : text_(text) {}

  std::optional<std::string_view> find(std::string_view key);
  std::string_view text(std::string_view key);
  int64_t integer(std::string_view key);
  bool flag(std::string_view key) { return integer(key) != 0; }
  double number(std::string_view key);
  Number python_number(std::string_view key);  // True, 3, 0.5, or 0.5,2.0 for complex; absent is 0
  Shape shape(std::string_view key);
  ops::Roles roles() { return ops::Roles(std::string(text("roles"))); }

  // An option that nobody asked for comes from a later release, and would be ignored wrongly.
  void require_all_read() const;

 private:
  const std::string_view text_;
  uint64_t read_ = 1;  // a bit for each option; the first names the public function
};

}  // namespace pf::binding
