#include "binding/eager.h"

#include <unordered_map>

#include "binding/adapters.h"
#include "binding/saved_inputs.h"
#include "ops/copy.h"

namespace pf::binding {
namespace {

// Where each input of the registered gradient operator comes from.
struct Source {
  enum Kind { kInput, kAllInputs, kOutput, kIncoming } kind;
  size_t index;
};

struct EagerOperator {
  Compute forward;
  bool reads_views;
  Names inputs, outputs;
  Compute backward = nullptr;
  InputsRead inputs_read_by_backward = nullptr;
  std::vector<Source> sources = {};
};

auto& eager_operators() {
  static std::unordered_map<std::string, EagerOperator> operators;
  return operators;
}

size_t count_of(Source::Kind kind, const std::vector<Source>& sources) {
  return std::count_if(sources.begin(), sources.end(),
                       [=](Source source) { return source.kind == kind; });
}

// Replaces a view by a row-major copy that has the same place in the autograd graph.
void make_dense(paddle::Tensor& view, std::string_view options) try {
  if (from_paddle(view.dtype()) == DType::Other) return;  // the operator will refuse it
  PaddleContext context({view});
  const Tensor& from = context.inputs()[0];
  view.set_impl(context.release({ops::dense_copy(context, from, from.shape)})[0].impl());
} catch (...) {
  rethrow_for_paddle(options);
}

thread_local PaddleTensors pending_outputs;

void tape_forward(paddle::CustomOpKernelContext* call) {
  assign_outputs(call, std::exchange(pending_outputs, {}));
}

// The tape holds the inputs and then the kept outputs; the incoming gradients follow.
void tape_backward(paddle::CustomOpKernelContext* call) {
  std::string_view options = options_of(call->Attrs());
  const std::string name(take_until(';', options));
  std::string_view disguises = take_until(';', options);
  const EagerOperator& op = eager_operators().at(name);
  const std::vector<Source>& sources = op.sources;
  PaddleTensors tape = *call->AllMutableInput();
  for (size_t i = 0; !disguises.empty(); ++i) restore(tape[i], take_until('|', disguises));
  const auto incoming = tape.end() - count_of(Source::kIncoming, sources);
  const auto inputs_end = incoming - count_of(Source::kOutput, sources);
  PaddleTensors arguments;
  arguments.reserve(tape.size());
  auto kept = inputs_end;
  for (const auto [kind, index] : sources) {
    if (kind == Source::kAllInputs) {
      arguments.insert(arguments.end(), tape.begin(), inputs_end);
    } else {
      arguments.push_back(kind == Source::kInput    ? tape[index]
                          : kind == Source::kOutput ? *kept++
                                                    : incoming[index]);
    }
  }
  assign_outputs(call, op.backward(arguments, options));
}

void build_tape(const char* name, const Names& outputs) {
  using paddle::Grad;
  const std::string inputs = paddle::Vec("X");
  const Names grad_inputs = joined(gradient_names(outputs), {{inputs}});
  const auto build = [&](size_t order, Names from, Names to, paddle::KernelFunc kernel) {
    paddle::OpMetaInfoBuilder(name, order)
        .Inputs(std::move(from))
        .Outputs(std::move(to))
        .Attrs(attribute_names())
        .SetKernelFn(kernel);
  };
  build(0, {inputs}, outputs, tape_forward);
  build(1, grad_inputs, {Grad(inputs)}, tape_backward);
  build_second_derivative(name, grad_inputs, {Grad(inputs)});
}

}  // namespace

bool add_eager_operator(const char* name, Compute forward, bool reads_views, Names inputs,
                        Names outputs) {
  eager_operators()[name] = {forward, reads_views, std::move(inputs), std::move(outputs)};
  return true;
}

bool add_eager_gradient(const char* name, Compute backward, InputsRead read, const Names& inputs) {
  EagerOperator& op = eager_operators().at(name);
  op.backward = backward;
  op.inputs_read_by_backward = read;
  for (const std::string& wanted : inputs) {
    const auto look_among = [&](const Names& names, Source::Kind kind) {
      const auto found = std::find(names.begin(), names.end(), wanted);
      if (found != names.end()) op.sources.push_back({kind, size_t(found - names.begin())});
    };
    look_among(op.inputs, wanted == paddle::Vec("X") ? Source::kAllInputs : Source::kInput);
    look_among(op.outputs, Source::kOutput);
    look_among(gradient_names(op.outputs), Source::kIncoming);
  }
  return true;
}

PaddleTensors run_eagerly(const std::string& name, PaddleTensors& inputs,
                          std::string_view options) {
  const EagerOperator& op = eager_operators().at(name);
  for (paddle::Tensor& input : inputs) {
    if (is_view(input) && !(op.reads_views && kernels_read_views())) make_dense(input, options);
  }
  return op.forward(inputs, options);
}

TapeEntry prepare_tape(const std::string& name, PaddleTensors inputs, const PaddleTensors& outputs,
                       std::string_view options) {
  const EagerOperator& op = eager_operators().at(name);
  const std::vector<bool> read = op.inputs_read_by_backward(inputs.size(), options);
  std::string disguises;
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (!inputs[i].defined()) inputs[i] = placeholder_like(outputs[0]);
    disguises.append(disguise(inputs[i], read[i])).push_back('|');
  }
  const std::vector<Source>& sources = op.sources;
  for (const auto [kind, index] : sources) {
    if (kind == Source::kOutput) inputs.push_back(outputs[index]);
  }
  pending_outputs.assign(outputs.begin(), outputs.begin() + count_of(Source::kIncoming, sources));
  return {pending_outputs.size() == 1 ? "pf_tape" : "pf_tape2", std::move(inputs),
          (name + ';' + disguises + ';').append(options)};
}

void register_tapes() {
  register_for_graphs();
  // Each output costs Paddle microseconds, so the usual case of one has an operator of its own.
  build_tape("pf_tape", {"A"});
  build_tape("pf_tape2", {"A", "B"});
}

}  // namespace pf::binding
