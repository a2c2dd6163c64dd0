#include "binding/options.h"

#include <locale.h>

#include <charconv>
#include <cstdlib>

namespace pf::binding {
namespace {

int64_t parse_integer(std::string_view digits) {
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  require(error == std::errc{} && end == digits.end(), "'", digits, "' is not a 64-bit integer");
  return value;
}

double parse_real(std::string_view text) {
  static const locale_t plain = newlocale(LC_ALL_MASK, "C", nullptr);
  const std::string digits(text);
  char* end;
  const double value = strtod_l(digits.c_str(), &end, plain);
  require(!digits.empty() && !*end, "'", digits, "' is not a number");
  return value;
}

}  // namespace

std::string_view take_until(char separator, std::string_view& rest) {
  const std::string_view first = rest.substr(0, rest.find(separator));
  rest.remove_prefix(std::min(rest.size(), first.size() + 1));
  return first;
}

Shape parse_shape(std::string_view text) {
  Shape shape;
  while (!text.empty()) shape.push_back(parse_integer(take_until(',', text)));
  return shape;
}

std::optional<std::string_view> Options::find(std::string_view key) {
  uint64_t bit = 1;
  for (std::string_view rest = text_; !rest.empty(); bit <<= 1) {
    std::string_view option = take_until(';', rest);
    if (take_until('=', option) != key) continue;
    read_ |= bit;
    return option;
  }
  return {};
}

std::string_view Options::text(std::string_view key) {
  const auto value = find(key);
  require(value.has_value(), "the option '", key, "' is missing from '", text_, "'");
  return *value;
}

int64_t Options::integer(std::string_view key) { return parse_integer(text(key)); }

double Options::number(std::string_view key) { return parse_real(text(key)); }

Number Options::python_number(std::string_view key) {
  const auto found = find(key);
  if (!found) return {};
  std::string_view digits = *found;
  if (digits == "True" || digits == "False") return Number::of(DType::Bool, digits == "True");
  if (digits.find(',') != digits.npos) {
    const double real = parse_real(take_until(',', digits));
    return Number::of(DType::Complex128, real, parse_real(digits));
  }
  int64_t value = 0;
  const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
  if (end != digits.end()) return Number::of(DType::Float64, parse_real(digits));
  if (error == std::errc{}) return Number::of(value);
  return {DType::Int64, parse_real(digits), 0, 0, false};
}

Shape Options::shape(std::string_view key) { return parse_shape(text(key)); }

void Options::require_all_read() const {
  uint64_t bit = 1;
  for (std::string_view rest = text_; !rest.empty(); bit <<= 1) {
    const std::string_view option = take_until(';', rest);
    require(read_ & bit, "unknown option '", option,
            "'; was this program saved by a later release?");
  }
}

}  // namespace pf::binding
