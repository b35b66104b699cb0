#include "import/onnx/activation.hpp"

#include <cctype>
#include <numbers>

#include "support/rejection.hpp"

namespace ferrule::onnx {
namespace {

using std::numbers::inv_sqrtpi;
using std::numbers::sqrt2;

float next(std::vector<float>& values, float fallback) {
  if (values.empty()) return fallback;
  const float value = values.front();
  values.erase(values.begin());
  return value;
}

}  // namespace

Value exact_gelu(Value x) {
  const Value gate = erf(x * (1 / sqrt2));
  return x * 0.5 * (gate + 1);
}

Value tanh_gelu(Value x) {
  const Value gate = tanh((x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi));
  return x * 0.5 * (gate + 1);
}

Value softplus(Value x) {
  const Value small = exp(-abs(x));
  const Value rounded = small + 1;
  return maximum(x, 0) + where(equal(rounded, 1), small, log(rounded) * small / (rounded - 1));
}

Activation ActivationReader::read(const std::string& spelling) {
  std::string name = spelling;
  for (char& letter : name)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  if (name == "sigmoid") return [](Value x) { return logistic(x); };
  if (name == "tanh") return [](Value x) { return tanh(x); };
  if (name == "relu") return [](Value x) { return maximum(x, 0); };
  if (name == "softsign") return [](Value x) { return x / (abs(x) + 1); };
  if (name == "softplus") return softplus;
  if (name == "leakyrelu")
    return [a = next(alphas_, 0.01F)](Value x) { return where(less(x, 0), x * a, x); };
  if (name == "thresholdedrelu")
    return [a = next(alphas_, 1)](Value x) { return where(less(a, x), x, 0); };
  if (name == "elu")
    return [a = next(alphas_, 1)](Value x) { return where(less(x, 0), (exp(x) - 1) * a, x); };
  if (name == "selu")
    return [a = next(alphas_, 1.67326319F), b = next(betas_, 1.05070102F)](Value x) {
      return where(less(x, 0), (exp(x) - 1) * a, x) * b;
    };
  if (name == "affine")
    return [a = next(alphas_, 1), b = next(betas_, 0)](Value x) { return x * a + b; };
  if (name == "scaledtanh")
    return [a = next(alphas_, 1), b = next(betas_, 1)](Value x) { return tanh(x * b) * a; };
  if (name == "hardsigmoid")
    return [a = next(alphas_, 0.2F), b = next(betas_, 0.5F)](Value x) {
      return clamp(x * a + b, 0, 1);
    };
  reject("the activation '{}' is not one of ONNX's", spelling);
}

}  // namespace ferrule::onnx
