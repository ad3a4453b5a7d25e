"""Reports as text, tables, HTML and Plotly figures. Nothing here imports torch or Streamlit."""
