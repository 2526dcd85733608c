require: ["recall@5>=0.5"]
