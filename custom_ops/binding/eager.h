// Eager calls. They run an operator's kernel directly, and then enter it in Paddle's autograd
// through pf_tape, an operator that computes nothing.
//
// Calling the registered operator would keep every input that its gradient may need, where this
// keeps those that it does need. A PyLayer ends the process when a retained graph runs again.
#pragma once

#include <string>
#include <string_view>

#include "binding/context.h"

namespace pf::binding {

using Names = std::vector<std::string>;
using Compute = PaddleTensors (*)(const PaddleTensors& inputs, std::string_view options);
using InputsRead = std::vector<bool> (*)(size_t count, std::string_view options);

// Both return true, to be called as a library loads. The names are those that Paddle is given.
bool add_eager_operator(const char* name, Compute forward, bool reads_views, Names inputs,
                        Names outputs);
bool add_eager_gradient(const char* name, Compute backward, InputsRead read, const Names& inputs);

// Call once, before Paddle loads the library. Paddle copies its table of eager operators at each
// call, and this keeps all but the tapes out of it.
void register_tapes();

// Runs the operator. Views that it does not read in place are replaced by dense copies.
PaddleTensors run_eagerly(const std::string& name, PaddleTensors& inputs, std::string_view options);

// The next call of `op` on this thread returns those of the outputs that have gradients.
struct TapeEntry {
  const char* op;
  PaddleTensors tensors;
  std::string options;
};
TapeEntry prepare_tape(const std::string& name, PaddleTensors inputs, const PaddleTensors& outputs,
                       std::string_view options);

}  // namespace pf::binding
