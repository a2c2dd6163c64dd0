// The functions of a back end, declared once for pf::cpu and pf::cuda. problems.h has the
// contracts.
void fill_zero(Context& context, const Tensor& tensor);
void multiply(Context& context, const Product& product);
void apply_gate(Context& context, const Gating& problem);
Matrix activation_grad(Context& context, const ActivationGrad& problem);
std::optional<Matrix> product_activation_grad(Context& context, const ProductGrad& problem);
void norm_forward(Context& context, const NormForward& problem);
void norm_backward(Context& context, const NormBackward& problem);
void sum_windows(Context& context, const ColumnWindow& problem);
void spread_window(Context& context, const ColumnWindow& problem);
void elementwise(Context& context, const Elementwise& problem);
void quantize_rows(Context& context, const RowQuantization& problem);
void expand_rows(Context& context, const RowExpansion& problem);
bool takes_float_rows(Context& context, const Product& product);
