use crate::outcome::{Outcome, print};

pub(crate) fn run() -> anyhow::Result<Outcome> {
    let mut text = String::new();
    for crd in [
        tenantry_meter::crds(),
        tenantry_paths::crds(),
        tenantry_backup::crds(),
        tenantry_grafana::crds(),
    ]
    .concat()
    {
        text += "---\n";
        text += &serde_saphyr::to_string(&crd)?;
    }
    print(text)?;
    Ok(Outcome::Fine)
}
