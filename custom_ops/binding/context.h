// One call's passage between Paddle's tensors and ours.
#pragma once

#include <optional>
#include <vector>

#include "binding/views.h"
#include "core/context.h"

#ifdef PF_WITH_CUDA
#include "cuda/device_guard.h"
#endif

namespace pf::binding {

using PaddleTensors = std::vector<paddle::Tensor>;

DType from_paddle(paddle::DataType dtype);
paddle::DataType to_paddle(DType dtype);

class PaddleContext final : public Context {
 public:
  // Runs on the device of the first input with data, and refuses data that lies on another.
  explicit PaddleContext(const PaddleTensors& inputs);

  Tensor allocate(Shape shape, DType dtype) override;
  bool allows_tf32() const override { return matmul_allows_tf32(); }
  bool allows_strided_results() const override { return results_may_be_strided(); }

  const std::vector<Tensor>& inputs() const { return inputs_; }

  // Paddle takes no undefined output, so an absent tensor becomes an empty one.
  PaddleTensors release(const std::vector<Tensor>& outputs);

 private:
  phi::Place place_;
#ifdef PF_WITH_CUDA
  std::optional<cuda::DeviceGuard> guard_;
#endif
  std::vector<Tensor> inputs_;
  PaddleTensors allocations_;
};

}  // namespace pf::binding
