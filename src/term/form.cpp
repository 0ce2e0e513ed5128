#include "term/form.h"

namespace woodbury {
namespace {

Forms within_limit(Forms forms) {
  for (const Form& form : forms) {
    double nodes = 1;
    for (const Axis& axis : form) nodes *= static_cast<double>(axis.size());
    if (nodes > kMostGrownNodes) throw Refusal("large_grid");
  }
  return forms;
}

}  // namespace

Forms read_forms(const Kernel& kernel, const Record& stored) {
  Forms forms(kernel.products().size());
  require(!stored.present() || stored.fields().size() == forms.size(),
          "each kernel product must have a form");
  for (Index k = 0; k < length(stored.fields()); ++k) {
    for (const Record::Field& axis : stored.fields()[k].second.fields())
      forms[k].emplace_back(axis.second);
  }
  return forms;
}

Record forms_record(const Forms& forms) {
  std::vector<Record::Field> all;
  for (const Form& form : forms) {
    std::vector<Record::Field> axes;
    axes.reserve(form.size());
    for (const Axis& axis : form) axes.emplace_back("", axis.record());
    all.emplace_back("", Record::list(std::move(axes)));
  }
  return Record::list(std::move(all));
}

Forms covering(Forms forms, const ConstView& inputs) {
  for (Form& form : forms) {
    for (Axis& axis : form) {
      require(axis.column() < inputs.cols(), "an axis must have its input");
      axis = axis.covering(inputs.col(axis.column()));
    }
  }
  return within_limit(std::move(forms));
}

Forms covering(Forms forms, const Forms& others) {
  require(forms.size() == others.size(), "the sums must match the grid");
  for (Index number = 0; number < length(forms); ++number) {
    Form& axes = forms[number];
    require(axes.size() == others[number].size(), "the sums must match the grid");
    for (Index k = 0; k < length(axes); ++k) axes[k] = axes[k].covering(others[number][k].nodes());
  }
  return within_limit(std::move(forms));
}

}  // namespace woodbury
