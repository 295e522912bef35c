{currency: EUR, resources: {cpu: 1}}
