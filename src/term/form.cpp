#include "term/form.h"

namespace woodbury {
namespace {

Forms within_limit(Forms forms) {
  for (const Form& form : forms) {
    double nodes = 1;
    for (const Axis& axis : form.axes) nodes *= static_cast<double>(axis.size());
    if (nodes > kMostGrownNodes) throw Refusal("large_grid");
  }
  return forms;
}

}  // namespace

Forms read_forms(const Kernel& kernel, const Record& stored) {
  Forms forms;
  for (const Record::Field& field : stored.fields()) {
    Form& form = forms.emplace_back(Form{field.second["products"].positions(), {}});
    for (const Record::Field& axis : field.second["axes"].fields())
      form.axes.emplace_back(axis.second);
  }
  for (Index product = 0; !stored.present() && product < length(kernel.products()); ++product)
    forms.push_back({{product}, {}});
  return forms;
}

Record forms_record(const Forms& forms) {
  std::vector<Record::Field> all;
  for (const Form& form : forms) {
    std::vector<Record::Field> axes;
    axes.reserve(form.axes.size());
    for (const Axis& axis : form.axes) axes.emplace_back("", axis.record());
    all.emplace_back("", Record::list({{"products", Record::of_positions(form.products)},
                                       {"axes", Record::list(std::move(axes))}}));
  }
  return Record::list(std::move(all));
}

Forms covering(Forms forms, const ConstView& inputs) {
  for (Form& form : forms) {
    for (Axis& axis : form.axes) {
      require(axis.column() < inputs.cols(), "an axis must have its input");
      axis = axis.covering(inputs.col(axis.column()));
    }
  }
  return within_limit(std::move(forms));
}

Forms covering(Forms forms, const Forms& others) {
  require(forms.size() == others.size(), "the sums must match the grid");
  for (Index number = 0; number < length(forms); ++number) {
    std::vector<Axis>& axes = forms[number].axes;
    require(axes.size() == others[number].axes.size(), "the sums must match the grid");
    for (Index k = 0; k < length(axes); ++k)
      axes[k] = axes[k].covering(others[number].axes[k].nodes());
  }
  return within_limit(std::move(forms));
}

}  // namespace woodbury
