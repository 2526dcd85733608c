require: ["recall@5>=0.8"]
