"""A small web service for gunicorn: a template, some JSON and a query for each request."""

import json
import sqlite3

from flask import Flask, request

app = Flask(__name__)
PAGE = app.jinja_env.from_string(
    "<h1>{{ title }}</h1>{% for row in rows %}<p>{{ row.name|title }}: {{ row.price }}{% endfor %}"
)
database = sqlite3.connect(":memory:")
database.execute("create table goods (name, price)")
database.executemany("insert into goods values (?, ?)", [(f"item {n}", n) for n in range(200)])


def cheapest(count):
    found = database.execute("select name, price from goods order by price limit ?", [count])
    return [{"name": name, "price": price} for name, price in found]


@app.route("/")
def index():
    rows = json.loads(json.dumps(cheapest(20)))
    return PAGE.render(title=request.args.get("title", "Goods"), rows=rows)
