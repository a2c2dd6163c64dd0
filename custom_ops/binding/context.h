// One call's passage between Paddle's tensors and ours.
#pragma once

#include <optional>
#include <vector>

#include "binding/guards.h"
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
  // Pinned inputs, such as a DataLoader's, go where the others are, or else to the current GPU.
  explicit PaddleContext(const PaddleTensors& inputs);

  Tensor allocate(Shape shape, DType dtype) override;
  bool allows_tf32() const override { return matmul_allows_tf32(); }
  bool allows_strided_results() const override { return results_may_be_strided(); }

  const std::vector<Tensor>& inputs() const { return inputs_; }

  // Paddle takes no undefined output, so an absent tensor becomes an empty one.
  PaddleTensors release(const std::vector<Tensor>& outputs);

 private:
  std::shared_ptr<phi::Allocation> memory(int64_t bytes) const;
  void upload(Tensor& pinned, const phi::DenseTensor& dense);

  phi::Place place_;
#ifdef PF_WITH_CUDA
  std::optional<cuda::DeviceGuard> current_device_;
#endif
  std::vector<Tensor> inputs_;
  PaddleTensors allocations_;
  Guards guards_;
};

}  // namespace pf::binding
